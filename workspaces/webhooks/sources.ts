/** Follows a provider's own webhook configurations: those that `wildgate publish` has marked with an export's name. */
import { combine, type Live } from '../../lib/async/live.ts';
import { conversionLabel, copyLabel, exportLabel } from '../../lib/kube/published.ts';
import type { RelayTarget } from '../../lib/kube/relay-url.ts';
import type { Log } from '../../lib/log.ts';
import { inform, type InformerState } from '../../upstream/informer.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { configurationResources, type WebhookConfiguration } from './shapes.ts';

export interface WebhookSource {
  type: RelayTarget['type'];
  /** The APIExport beside it, which may not exist. */
  exportName: string;
  configuration: WebhookConfiguration;
}

/**
 * The marked configurations of one workspace, until `signal` aborts. `objects` is missing until both kinds have been
 * listed, so it is never partial. A workspace that is down or refuses the gateway sets `failure`, and is asked again.
 * Each kind may take 64 MiB.
 *
 * Do not start this on an upstream that is being recorded or replayed: older recordings lack its requests.
 */
export function followWebhookSources(
  provider: Upstream,
  { log, signal }: { log?: Log; signal: AbortSignal },
): Live<InformerState<WebhookSource>> {
  const options = { labelSelector: `${exportLabel},!${copyLabel}`, log, signal };
  const validating = inform<WebhookConfiguration>(provider, configurationResources.validating, options);
  const mutating = inform<WebhookConfiguration>(provider, configurationResources.mutating, options);
  return combine([validating, mutating], () => ({
    objects: validating.value.objects &&
      mutating.value.objects && [
        ...validating.value.objects.map((each) => sourceOf(isConversion(each) ? 'conversion' : 'validating', each)),
        ...mutating.value.objects.map((each) => sourceOf('mutating', each)),
      ],
    failure: validating.value.failure ?? mutating.value.failure,
  }));
}

const isConversion = ({ metadata }: WebhookConfiguration): boolean => metadata.labels?.[conversionLabel] === 'true';

const sourceOf = (type: WebhookSource['type'], configuration: WebhookConfiguration): WebhookSource => ({
  type,
  exportName: configuration.metadata.labels?.[exportLabel] ?? '',
  configuration,
});
