/** In the mode `each`: checks that every review can reach its tenant's own copy, and says which CA verifies that copy. */
import { SettingsError } from '../../config/settings-error.ts';
import { memberCaAnnotation, workspacePlaceholder } from '../../lib/kube/copy-names.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import type { Copies } from './each-template.ts';
import { inWords, type Note, type PublishSettings } from './settings.ts';
import type { ManifestCrd, WebhookConfiguration } from './shapes.ts';
import { converterOf, matchesResource, servicesOf } from './webhooks.ts';
import { secretsOf } from './workloads.ts';

const caFromSecret = 'cert-manager.io/inject-ca-from-secret';

export function checkWebhookUrl(isEach: boolean, { webhookUrl }: PublishSettings): void {
  if (webhookUrl === undefined || webhookUrl.includes(workspacePlaceholder) === isEach) return;
  throw new SettingsError(
    isEach
      ? "--webhook-url needs {workspace} in the mode each, in its host or its path. Otherwise one copy would get every tenant's reviews."
      : '--webhook-url can hold {workspace} only with --mode each.',
  );
}

export function checkCopyWebhooks(
  configurations: readonly WebhookConfiguration[],
  exportedCrds: readonly ManifestCrd[],
  { namespace, companions }: Copies,
  when: GroupResource | undefined,
  { backend }: PublishSettings,
  note: Note,
): void {
  for (const service of servicesOf(configurations))
    if (
      service.namespace !== namespace ||
      !companions.some(({ kind, metadata }) => kind === 'Service' && metadata.name === service.name)
    )
      throw new SettingsError(
        `A webhook calls the Service ${service.namespace}/${service.name}, but the input has none of that name that selects a workload's Pods. Add it with another -f, or pass --webhook-url.`,
      );

  const converted = exportedCrds.filter(
    (crd) => converterOf(crd)?.clientConfig.service && crd.spec.versions.length > 1,
  );
  const convertedNames = converted.map(({ metadata }) => metadata.name);
  if (backend === 'kcp' && converted.length > 0)
    throw new SettingsError(
      `kcp's conversions name no workspace, so those of ${inWords(convertedNames)} cannot go to a tenant's own copy. Keep one version in the CRD, or give its converter the URL of a server that all tenants may share.`,
    );

  const webhooks = configurations.flatMap((configuration) => configuration.webhooks ?? []);
  if (!when || webhooks.length === 0) return;
  const isNeededFirst = webhooks.some(
    ({ rules = [], failurePolicy }) =>
      failurePolicy !== 'Ignore' &&
      rules.some(
        (rule) => matchesResource(rule, when) && rule.operations?.some((each) => ['*', 'CREATE'].includes(each)),
      ),
  );
  if (isNeededFirst || convertedNames.includes(resourceName(when)))
    throw new SettingsError(
      `--when ${resourceName(when)} would never start a copy: a tenant's first such object needs the webhook of that copy. Leave out --when.`,
    );
  note("With --when, a tenant that has no copy has no webhooks to answer it. Each one's failurePolicy decides.");
}

/**
 * A webhook server that keeps its CA in a Secret through the API writes that Secret in its own tenant. No injector sees
 * it there, and one `caBundle` could not hold every copy's, so the relay is told to read it.
 */
export function withMemberCa(
  configuration: WebhookConfiguration,
  { namespace, workloads, shared }: Copies,
  { webhookCa }: PublishSettings,
): WebhookConfiguration {
  const { [caFromSecret]: secret, ...annotations } = configuration.metadata.annotations ?? {};
  const ofProvider = [
    ...workloads.flatMap(({ pod }) => secretsOf(pod)),
    ...shared.filter(({ kind }) => kind === 'Secret').map(({ metadata }) => metadata.name),
  ];
  if (webhookCa || !secret?.startsWith(`${namespace}/`) || ofProvider.some((name) => secret === `${namespace}/${name}`))
    return configuration;
  const metadata = { ...configuration.metadata, annotations: { ...annotations, [memberCaAnnotation]: secret } };
  return { ...configuration, metadata };
}
