/** The objects that carry an export's label: a provider's sources, and the copies that the gateway makes of them. */
import type { Live } from '../../lib/async/live.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { conversionLabel, copyLabel, exportLabel } from '../../lib/kube/published.ts';
import { inform, type InformerState } from '../../upstream/informer.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { configurationResources, type Webhook, type WebhookRule } from './shapes.ts';

const { group, version } = configurationResources.validating;

export const markedKinds = {
  mutating: { ...configurationResources.mutating, kind: 'MutatingWebhookConfiguration' },
  validating: { ...configurationResources.validating, kind: 'ValidatingWebhookConfiguration' },
  policy: { group, version, resource: 'validatingadmissionpolicies', kind: 'ValidatingAdmissionPolicy' },
  policyBinding: {
    group,
    version,
    resource: 'validatingadmissionpolicybindings',
    kind: 'ValidatingAdmissionPolicyBinding',
  },
} as const;

export type MarkedType = keyof typeof markedKinds;

export const markedTypes = Object.keys(markedKinds) as MarkedType[];

/** The fields of a policy and of a policy's binding that the gateway reads. It copies all others as they are. */
export interface PolicySpec {
  paramKind?: { apiVersion: string; kind: string };
  matchConstraints?: { resourceRules?: WebhookRule[] };
  matchConditions?: Webhook['matchConditions'];
  policyName?: string;
  paramRef?: { namespace?: string };
}

/** A webhook configuration has `webhooks`, and the other kinds a `spec`. */
export interface MarkedObject extends KubeObject {
  webhooks?: Webhook[];
  spec?: PolicySpec;
}

export const isCopy = ({ metadata }: KubeObject): boolean => metadata.labels?.[copyLabel] === 'true';

/** Whether the configuration only holds the addresses of conversion webhooks. */
export const isCarrier = ({ metadata }: KubeObject): boolean => metadata.labels?.[conversionLabel] === 'true';

export const exportNameOf = ({ metadata }: KubeObject): string => metadata.labels?.[exportLabel] ?? '';

export const sourcesFor = (exportName: string, objects: readonly MarkedObject[]): MarkedObject[] =>
  objects.filter((object) => !isCopy(object) && exportNameOf(object) === exportName);

export type MarkedCollection = Live<InformerState<MarkedObject>>;

/** A gateway that relays no webhooks need not have the right to read them, so a refusal is asked again only rarely. */
export const followMarked = (
  upstream: Upstream,
  type: MarkedType,
  { recheckMs, signal }: { recheckMs: number; signal: AbortSignal },
): MarkedCollection =>
  inform<MarkedObject>(upstream, markedKinds[type], {
    labelSelector: exportLabel,
    forbiddenRetryMs: recheckMs,
    signal,
  });
