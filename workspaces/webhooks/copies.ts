/** What the copies of a provider's sources must say, in a fleet's member and on kcp. Pure functions. */
import { createHash } from 'node:crypto';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { copyLabel, exportLabel, relayOnlyCondition } from '../../lib/kube/published.ts';
import { kcpSender, relayPath, type RelayTarget } from '../../lib/kube/relay-url.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { Grant } from '../grants/grant.ts';
import { exportNameOf, isCarrier, type MarkedObject, type MarkedType } from './marked.ts';
import { type AdmissionType, narrow } from './narrow.ts';
import type { Webhook, WebhookClientConfig } from './shapes.ts';

/** How API servers reach the relay. */
export interface RelayAddress {
  /** The gateway's external URL, with no slash at its end. */
  url: string;
  /** PEM. Missing if the system's trust store verifies the gateway. */
  ca?: string;
  /** Signs the relay's paths. */
  secret: string;
}

/** Whose sources are copied, and for which member. */
export interface CopyRoute {
  relay: RelayAddress;
  provider: WorkspaceId;
  sender: WorkspaceId;
}

export type Sources = Readonly<Record<MarkedType, readonly MarkedObject[]>>;

/** On a copy: the id of the workspace that holds its source. */
export const providerAnnotation = 'wildgate.dev/provider';

const maxNameLength = 253;

/** API servers call mutating configurations in the order of their names, which a common prefix keeps. */
export function copyName(provider: WorkspaceId, source: string): string {
  const name = `wildgate.${provider}.${source}`;
  if (name.length <= maxNameLength) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 16);
  return name.slice(0, maxNameLength - hash.length) + hash;
}

export const providerOf = ({ metadata }: KubeObject): string | undefined => metadata.annotations?.[providerAnnotation];

/** A source's own annotations are left out: a CA injector in the member would act on them. */
const metadataFor = (source: KubeObject, provider: WorkspaceId): KubeObject['metadata'] => ({
  name: copyName(provider, source.metadata.name),
  labels: { [exportLabel]: exportNameOf(source), [copyLabel]: 'true' },
  annotations: { [providerAnnotation]: provider },
});

export const relayClientConfig = (
  { relay: { url, ca, secret }, provider, sender }: CopyRoute,
  target: Omit<RelayTarget, 'provider'>,
): WebhookClientConfig => ({
  url: url + relayPath(secret, { ...target, provider }, sender),
  caBundle: ca && Buffer.from(ca).toString('base64'),
});

/** A copy of each configuration that has a webhook left after `adapt`. */
function configurationCopies(
  type: AdmissionType,
  sources: readonly MarkedObject[],
  route: CopyRoute,
  adapt: (webhook: Webhook) => Webhook | undefined,
): MarkedObject[] {
  return sources.flatMap((source) => {
    const configuration = source.metadata.name;
    const webhooks = (isCarrier(source) ? [] : (source.webhooks ?? []))
      .flatMap((webhook) => adapt(webhook) ?? [])
      .map((webhook) => ({
        ...webhook,
        clientConfig: relayClientConfig(route, { type, configuration, webhook: webhook.name }),
      }));
    return webhooks.length > 0 ? [{ metadata: metadataFor(source, route.provider), webhooks }] : [];
  });
}

export const isRelayOnly = ({ matchConditions = [] }: Pick<Webhook, 'matchConditions'>): boolean =>
  matchConditions.some(({ name }) => name === relayOnlyCondition.name);

function withoutRelayOnly({ matchConditions = [] }: Webhook): Webhook['matchConditions'] {
  const others = matchConditions.filter(({ name }) => name !== relayOnlyCondition.name);
  return others.length > 0 ? others : undefined;
}

/** The live copies beside the sources on kcp. kcp itself calls a webhook that is not relay-only, so that gets none. */
export const kcpCopies = (
  type: AdmissionType,
  sources: readonly MarkedObject[],
  route: Omit<CopyRoute, 'sender'>,
): MarkedObject[] =>
  configurationCopies(type, sources, { ...route, sender: kcpSender }, (webhook) =>
    isRelayOnly(webhook) ? { ...webhook, matchConditions: withoutRelayOnly(webhook) } : undefined,
  );

/** The copies in a fleet's member. A source that covers nothing within the grant has none. */
export function memberCopies(sources: Sources, grant: Grant, route: CopyRoute): Sources {
  const configurations = (type: AdmissionType): MarkedObject[] =>
    configurationCopies(type, sources[type], route, (webhook) => {
      const match = narrow({ rules: webhook.rules ?? [], matchConditions: withoutRelayOnly(webhook) }, grant, type);
      return match && { ...webhook, ...match };
    });
  const policy = sources.policy.flatMap((source) => policyCopy(source, grant, route.provider) ?? []);
  const policyBinding = sources.policyBinding.flatMap((source) => {
    const policyName = copyName(route.provider, source.spec?.policyName ?? '');
    return policy.some(({ metadata }) => metadata.name === policyName)
      ? [{ metadata: metadataFor(source, route.provider), spec: { ...source.spec, policyName } }]
      : [];
  });
  return { mutating: configurations('mutating'), validating: configurations('validating'), policy, policyBinding };
}

function policyCopy(source: MarkedObject, grant: Grant, provider: WorkspaceId): MarkedObject | undefined {
  const { matchConstraints, matchConditions } = source.spec ?? {};
  const match = narrow({ rules: matchConstraints?.resourceRules ?? [], matchConditions }, grant, 'validating');
  return (
    match && {
      metadata: metadataFor(source, provider),
      spec: {
        ...source.spec,
        matchConstraints: { ...matchConstraints, resourceRules: match.rules },
        matchConditions: match.matchConditions,
      },
    }
  );
}
