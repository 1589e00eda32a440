/** Checks what the webhook relay depends on: the provider's sources, and their copies. Dry runs check the calls themselves. */
import { memberCaAnnotation } from '../../lib/kube/copy-names.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { exportLabel } from '../../lib/kube/published.ts';
import { relayPrefix } from '../../lib/kube/relay-url.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import {
  type CopyRoute,
  isRelayOnly,
  kcpCopies,
  memberCopies,
  relayClientConfig,
  type Sources,
} from '../../workspaces/webhooks/copies.ts';
import {
  isCarrier,
  markedKinds,
  type MarkedObject,
  type MarkedType,
  markedTypes,
  sourcesFor,
} from '../../workspaces/webhooks/marked.ts';
import type { Webhook, WebhookClientConfig } from '../../workspaces/webhooks/shapes.ts';
import { isSameJson } from '../../workspaces/webhooks/write-copy.ts';
import type { DoctorClient } from './client.ts';
import type { DiscoveredMember } from './kinds.ts';
import { checkRights, requiredForCopies } from './rights.ts';
import { displayName, type DoctorRun } from './run.ts';
import { listCrds } from './schema.ts';
import { shellQuote } from './wording.ts';

const configurationTypes = ['mutating', 'validating'] as const;

const listMarked = (client: DoctorClient, type: MarkedType): Promise<MarkedObject[]> =>
  client.list<MarkedObject>(markedKinds[type], { labelSelector: exportLabel });

const describe = (type: MarkedType, { metadata }: KubeObject): string => `${markedKinds[type].kind} ${metadata.name}`;

export async function checkRelay(
  run: DoctorRun,
  { name, home, members }: { name: string; home: Workspace; members: readonly DiscoveredMember[] },
): Promise<void> {
  const client = run.clientFor(home);
  const read = async (type: MarkedType): Promise<MarkedObject[]> =>
    // kcp applies policies by itself.
    run.onFleet || !type.startsWith('policy')
      ? sourcesFor(name, (await client.check("exports' webhooks and policies", () => listMarked(client, type))) ?? [])
      : [];
  const sources: Sources = {
    mutating: await read('mutating'),
    validating: await read('validating'),
    policy: await read('policy'),
    policyBinding: await read('policyBinding'),
  };
  if (markedTypes.every((type) => sources[type].length === 0)) return;
  if (!isProvider(run, home)) return reportNotRelayed(client, name, home);
  for (const type of configurationTypes) for (const source of sources[type]) checkSource(run, client, type, source);

  // The doctor does not read the gateway's keys, and so compares no signatures.
  const relay = { url: run.settings.externalUrl?.replace(/\/+$/, '') ?? '', secret: '' };
  const route = { relay, provider: home.id };
  if (!run.onFleet) {
    await checkRights(client, requiredForCopies(configurationTypes, run.onFleet));
    for (const type of configurationTypes) await checkCopies(run, client, type, kcpCopies(type, sources[type], route));
    return;
  }
  await Promise.all(members.map((member) => checkMember(run, member, sources, { ...route, sender: member.member.id })));
}

function isProvider({ backend, settings }: DoctorRun, { id, path }: Workspace): boolean {
  const providers = settings.webhookWorkspaces ?? [
    backend.type === 'kcp' ? backend.servers.workspace : backend.clusters.homeId,
  ];
  return providers.some((provider) => provider === id || provider === path);
}

function reportNotRelayed(client: DoctorClient, name: string, home: Workspace): void {
  client.report({
    code: 'webhooks-not-relayed',
    object: `APIExport ${name}`,
    cause:
      "It has webhooks or policies, but its workspace is not in the gateway's webhookWorkspaces, so they do not apply to its tenants.",
    fix: `If you trust this provider with an address that the gateway calls, add ${displayName(home)} to webhookWorkspaces.`,
  });
}

function checkSource(run: DoctorRun, client: DoctorClient, type: MarkedType, source: MarkedObject): void {
  // Each copy's CA is in its own member. The dry runs there show whether it verifies.
  if (source.metadata.annotations?.[memberCaAnnotation]) return;
  for (const webhook of source.webhooks ?? []) {
    const why = whyNotCallable(webhook.clientConfig);
    if (!run.onFleet && !isCarrier(source) && !isRelayOnly(webhook)) {
      client.note(
        `kcp calls webhook ${webhook.name} itself, with untranslated names: it lacks the match condition that \`wildgate publish\` adds.`,
      );
    } else if (why) {
      client.report({
        code: 'webhook-source-invalid',
        object: `${describe(type, source)}, webhook ${webhook.name}`,
        cause: `${why}, so the gateway cannot verify the operator.`,
        fix: 'Start whatever injects its CA, or give it an HTTPS address and a caBundle. Run there:',
        snippet: `kubectl edit ${markedKinds[type].resource} ${shellQuote(source.metadata.name)}`,
      });
    } else if (!webhook.clientConfig.caBundle) {
      client.note(
        `Webhook ${webhook.name} has no caBundle, so its certificate must be one that the gateway's system trusts.`,
      );
    }
  }
}

function whyNotCallable({ url, caBundle }: WebhookClientConfig): string | undefined {
  if (url?.startsWith('https://') === false) return 'Its URL is not HTTPS';
  // No public CA signs the name of a Service.
  if (!caBundle) return url ? undefined : 'It has no caBundle';
  return Buffer.from(caBundle, 'base64').includes('-----BEGIN ') ? undefined : 'Its caBundle holds no certificate';
}

async function checkMember(
  run: DoctorRun,
  { member, client }: DiscoveredMember,
  sources: Sources,
  route: CopyRoute,
): Promise<void> {
  await checkConversions(client, sources.validating.filter(isCarrier), route);
  if (member.id === route.provider) return;
  const copies = memberCopies(sources, member.grant, route);
  // The binding's own condition says why a policy with params is left out.
  const withParams = copies.policy.filter(({ spec }) => spec?.paramKind).map(({ metadata }) => metadata.name);
  const isExpected = (type: MarkedType, { metadata, spec }: MarkedObject): boolean =>
    !type.startsWith('policy') || !withParams.includes(spec?.policyName ?? metadata.name);
  const types = markedTypes.filter((type) => copies[type].length > 0);
  await checkRights(client, requiredForCopies(types, run.onFleet));
  for (const type of types)
    await checkCopies(
      run,
      client,
      type,
      copies[type].filter((copy) => isExpected(type, copy)),
    );
}

async function checkCopies(
  run: DoctorRun,
  client: DoctorClient,
  type: MarkedType,
  expected: readonly MarkedObject[],
): Promise<void> {
  const found = await client.check('the copies of webhooks and policies', () => listMarked(client, type));
  for (const copy of found ? expected : []) {
    const current = found?.find(({ metadata }) => metadata.name === copy.metadata.name);
    const why = current ? differenceOf(current, copy) : "It is missing, so the provider's checks do not apply.";
    if (why) reportStale(client, describe(type, copy), why, run.onFleet);
  }
}

function differenceOf(current: MarkedObject, expected: MarkedObject): string | undefined {
  const content = ({ webhooks, spec }: MarkedObject): object => ({
    webhooks: webhooks?.map((webhook): Partial<Webhook> => ({ ...webhook, clientConfig: undefined })),
    spec,
  });
  if (!isSameJson(content(current), content(expected))) return 'It differs from what its source and the grant now say.';
  return expected.webhooks
    ?.map(({ clientConfig }, index) => addressDifference(current.webhooks?.[index]?.clientConfig.url, clientConfig.url))
    .find(Boolean);
}

/** `expected` is only a path if the settings have no external URL. */
function addressDifference(current = '', expected = ''): string | undefined {
  const unsigned = (url: string): string => url.slice(0, url.lastIndexOf('/'));
  const isSame = expected.startsWith(relayPrefix)
    ? unsigned(current).endsWith(unsigned(expected))
    : unsigned(current) === unsigned(expected);
  return isSame ? undefined : `It does not call ${unsigned(expected)} at the gateway.`;
}

async function checkConversions(
  client: DoctorClient,
  carriers: readonly MarkedObject[],
  route: CopyRoute,
): Promise<void> {
  for (const { metadata, spec } of carriers.length > 0 ? await listCrds(client) : []) {
    const carrier = carriers.find(({ webhooks }) => webhooks?.some(({ name }) => name === metadata.name));
    if (!carrier || spec.conversion?.strategy !== 'Webhook') continue;
    const target = { type: 'conversion', configuration: carrier.metadata.name, webhook: metadata.name } as const;
    const why = addressDifference(spec.conversion.webhook?.clientConfig?.url, relayClientConfig(route, target).url);
    if (why) reportStale(client, `conversion webhook of ${metadata.name}`, why, true);
  }
}

function reportStale(client: DoctorClient, object: string, cause: string, onFleet: boolean): void {
  client.report({
    code: 'webhook-copy-stale',
    object,
    cause,
    fix: onFleet
      ? "Run the gateway with --manage-fleet, whose binder writes it. The binding's WebhooksReady condition says what stops that."
      : 'Run the gateway, which writes it. Its log says what stops that.',
  });
}
