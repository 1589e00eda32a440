/** Points a bound CRD's conversion webhook at the relay, and drops one that holds up the CRD's deletion. */
import { crds } from '../../../lib/kube/kcp.ts';
import type { APIBinding, Crd } from '../../../lib/kube/kcp-shapes.ts';
import { relayPrefix } from '../../../lib/kube/relay-url.ts';
import { StatusError } from '../../../lib/kube/status.ts';
import { relayClientConfig } from '../../webhooks/copies.ts';
import { isCarrier, sourcesFor } from '../../webhooks/marked.ts';
import { isSameJson } from '../../webhooks/write-copy.ts';
import { readMarked, routeFor } from './admission-sources.ts';
import type { Api } from './api.ts';
import type { Cluster, ReconcileContext } from './fleet.ts';
import { crdType } from './metadata.ts';

export type Conversion = Crd['spec']['conversion'];

export const hasConversionWebhook = ({ spec }: Crd): boolean => spec.conversion?.strategy === 'Webhook';

const isRelayed = (conversion: Conversion): boolean =>
  conversion?.webhook?.clientConfig?.url?.includes(`${relayPrefix}conversion/`) ?? false;

/** What the CRD of this name must have in place of the conversion that its schema declares. */
export function conversionFor(
  { binding, provider, name }: { binding: APIBinding; provider: Cluster; name: string },
  { declared, current }: { declared: Conversion; current: Conversion },
  context: ReconcileContext,
): Conversion {
  const route = declared?.strategy === 'Webhook' && routeFor(provider, context);
  if (!route) return declared;
  const { objects } = readMarked(provider, 'validating', context);
  const carrier = sourcesFor(binding.spec?.reference?.export?.name ?? '', objects ?? []).find(
    (source) => isCarrier(source) && source.webhooks?.some((webhook) => webhook.name === name),
  );
  const clientConfig = carrier
    ? relayClientConfig(route, { type: 'conversion', configuration: carrier.metadata.name, webhook: name })
    : !objects && isRelayed(current) && current?.webhook?.clientConfig;
  return clientConfig ? { ...declared, webhook: { ...declared.webhook, clientConfig } } : declared;
}

/** Updates the CRD if it is to call the relay, or no longer. Any other webhook is left to the cluster's CA injector. */
export async function keepConversion(api: Api, crd: Crd, conversion: Conversion): Promise<Crd> {
  const current = crd.spec.conversion;
  if (![current, conversion].some(isRelayed) || isSameJson({ conversion }, { conversion: current })) return crd;
  return setConversion(api, crd, conversion);
}

const setConversion = (api: Api, crd: Crd, conversion: Conversion): Promise<Crd> =>
  api.update(crds, crd, { ...crd, ...crdType, spec: { ...crd.spec, conversion } });

/**
 * An API server cannot delete objects that it cannot convert. The webhook gets `recheckMs` to answer, because without
 * it the provider's finalizers see objects that are not converted.
 */
export async function dropFailingConversion(crd: Crd, { cluster, recheckMs, log }: ReconcileContext): Promise<void> {
  const { name, deletionTimestamp } = crd.metadata;
  if (!hasConversionWebhook(crd) || !deletionTimestamp) return;
  if (cluster.upstream.clock.now() - Date.parse(deletionTimestamp) < recheckMs) return;
  if (!(await failsToConvert(cluster.api, crd))) return;
  log.warn(
    { workspace: cluster.id, crd: name },
    'the binder turns off a failing conversion webhook, to delete its CRD',
  );
  await setConversion(cluster.api, crd, { strategy: 'None' });
}

async function failsToConvert(api: Api, { spec, status }: Crd): Promise<boolean> {
  if (status?.conditions?.some(({ reason }) => reason === 'InstanceDeletionFailed')) return true;
  const reads = spec.versions
    .filter(({ served }) => served)
    .map(({ name: version }) => api.count({ group: spec.group, version, resource: spec.names.plural }));
  return (await Promise.allSettled(reads)).some(
    (read) =>
      read.status === 'rejected' &&
      read.reason instanceof StatusError &&
      read.reason.message.includes('conversion webhook'),
  );
}
