/** Checks each admission webhook of a workspace with a dry-run write that its rules match. */
import type { ClientConfig, Crd, KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { isReview } from '../../lib/kube/resource.ts';
import { type LabelSelector, matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import { isBuiltIn, namespaces } from '../../views/flat/built-in-kinds.ts';
import { isRelayOnly } from '../../workspaces/webhooks/copies.ts';
import type { DoctorClient } from './client.ts';
import { type DryRun, type DryRunOutcome, sendDryRun, verbs } from './dry-run.ts';
import type { DiscoveredMember } from './kinds.ts';
import { crdOf, schemaOf } from './schema.ts';
import { admissionFailure, type AdmissionWebhook, reportAdmission, serviceProblem } from './webhook-failure.ts';
import { asSentence } from './wording.ts';

interface WebhookRule {
  operations: string[];
  apiGroups: string[];
  resources: string[];
  scope?: string;
}

interface Webhook extends AdmissionWebhook {
  clientConfig: ClientConfig;
  rules?: WebhookRule[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  matchConditions?: { name: string; expression: string }[];
}

const group = 'admissionregistration.k8s.io';
const configurations = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
const maxWebhooks = 64;
const maxDryRunsPerWebhook = 4;

export async function checkAdmission(member: DiscoveredMember, crds: readonly Crd[]): Promise<void> {
  const { client } = member;
  const webhooks = await listWebhooks(client);
  if (webhooks.length > maxWebhooks) client.note(`Only ${maxWebhooks} of its ${webhooks.length} webhooks were tried.`);
  await Promise.all(
    webhooks.slice(0, maxWebhooks).map(async (webhook) => {
      const unprovenReason = await checkWebhook(member, webhook, webhooks, crds);
      if (unprovenReason) client.note(`Webhook ${webhook.name} is not proven to work: ${asSentence(unprovenReason)}`);
    }),
  );
}

async function listWebhooks(client: DoctorClient): Promise<Webhook[]> {
  const listed = configurations.map(async (resource) => {
    const objects = await client.list<KubeObject & { webhooks?: Webhook[] }>({ group, version: 'v1', resource });
    return objects.flatMap(({ metadata: { name }, webhooks = [] }) =>
      // An API server never calls a relay-only webhook. It calls the gateway's copy.
      webhooks
        .filter((webhook) => !isRelayOnly(webhook))
        .map((webhook) => ({ ...webhook, configuration: { resource, name } })),
    );
  });
  return (await Promise.all(listed)).flat();
}

/**
 * Reports the webhook if it is unreachable. Returns a reason if it could be proven neither reachable nor unreachable.
 */
async function checkWebhook(
  { client, kinds }: DiscoveredMember,
  webhook: Webhook,
  all: readonly Webhook[],
  crds: readonly Crd[],
): Promise<string | undefined> {
  const coveredKind = kinds.find((kind) => webhook.rules?.some((rule) => covers(rule, kind, { subresources: true })));
  if (!coveredKind) return undefined;
  const problem = await serviceProblem(client, webhook.clientConfig);
  if (problem) {
    reportAdmission(client, webhook, coveredKind, problem);
    return undefined;
  }
  if (webhook.failurePolicy === 'Ignore') return 'its failurePolicy is Ignore, so a dry run would hide a failure';

  let unprovenReason = 'no create or update that the doctor can try would call it';
  for (const dryRun of await dryRunsFor(client, webhook, kinds, crds)) {
    const outcome = await sendDryRun(client, dryRun);
    const failure = admissionFailure(outcome);
    if (failure) {
      const failing = [webhook, ...all].find(({ name }) => name === failure.name) ?? failure;
      reportAdmission(client, failing, dryRun.kind, failure.why);
      return failing === webhook ? undefined : `webhook ${failure.name} fails first`;
    }
    if (outcome === 'passed' && webhook.matchConditions?.length)
      return 'its matchConditions may have passed over the dry run';
    if (hasAnswered(webhook, outcome)) return undefined;
    if (typeof outcome !== 'string') unprovenReason = `a dry run was refused before it got there: ${outcome.message}`;
  }
  return unprovenReason;
}

const hasAnswered = ({ name }: Webhook, outcome: DryRunOutcome): boolean =>
  typeof outcome === 'string' ? outcome === 'passed' : outcome.message.includes(`admission webhook "${name}" denied`);

async function dryRunsFor(
  client: DoctorClient,
  webhook: Webhook,
  kinds: readonly Kind[],
  crds: readonly Crd[],
): Promise<DryRun[]> {
  const namespace = await namespaceFor(client, webhook.namespaceSelector);
  const isSelective = requirementsOf(webhook.namespaceSelector ?? {}).length > 0;
  // An aggregated API server need not honour a dry run, and webhook configurations are exempt from admission webhooks.
  const dryRunnable = kinds.filter(
    (kind) =>
      (isBuiltIn(kind) || crdOf(crds, kind)) &&
      kind.group !== group &&
      !isReview(kind) &&
      (kind.namespaced ? namespace !== undefined : !(isSelective && kind.resource === namespaces.resource)),
  );
  const ranked = dryRunnable.toSorted(
    (a, b) => Number(b.resource === 'configmaps') - Number(a.resource === 'configmaps'),
  );
  return ranked
    .flatMap((kind) =>
      (['CREATE', 'UPDATE'] as const)
        .filter((operation) => kind.verbs.includes(verbs[operation]))
        .filter((operation) => webhook.rules?.some((rule) => has(rule.operations, operation) && covers(rule, kind)))
        .map((operation) => ({
          kind,
          operation,
          namespace: namespace ?? '',
          selector: webhook.objectSelector,
          schema: schemaOf(crdOf(crds, kind), kind.version),
        })),
    )
    .slice(0, maxDryRunsPerWebhook);
}

async function namespaceFor(client: DoctorClient, selector: LabelSelector = {}): Promise<string | undefined> {
  const requirements = requirementsOf(selector);
  if (requirements.length === 0) return 'default';
  const all = await client.check('Namespaces', () => client.list<KubeObject>({ ...namespaces, version: 'v1' }));
  return all?.find(({ metadata }) => !metadata.deletionTimestamp && matchesLabels(requirements, metadata.labels ?? {}))
    ?.metadata.name;
}

const has = (list: readonly string[], value: string): boolean => list.includes(value) || list.includes('*');

/**
 * Whether a rule matches a kind. Versions are ignored, because the default `matchPolicy` covers all of a resource's.
 */
function covers(
  { apiGroups, resources, scope = '*' }: WebhookRule,
  kind: Kind,
  { subresources = false } = {},
): boolean {
  const named = resources.map((name) => (subresources ? name.replace(/\/.*/, '') : name.replace(/\/\*$/, '')));
  return (
    has(apiGroups, kind.group) && has(named, kind.resource) && has([scope], kind.namespaced ? 'Namespaced' : 'Cluster')
  );
}
