/** Marks webhook configurations and policies for the relay, and carries the CRDs' conversion webhooks. */
import { SettingsError } from '../../config/settings-error.ts';
import { memberCaAnnotation } from '../../lib/kube/copy-names.ts';
import { conversionLabel, exportLabel, relayOnlyCondition } from '../../lib/kube/published.ts';
import type { GroupResource } from '../../lib/kube/resource.ts';
import { inWords, type Mode, type Note, type PublishSettings } from './settings.ts';
import type { ClientConfig, ManifestCrd, ManifestObject, WebhookConfiguration } from './shapes.ts';

type Converter = { conversionReviewVersions: string[]; clientConfig: ClientConfig };
type Address = { url?: string; service?: { namespace: string; name: string }; caBundle?: string };

const injectionAnnotation = /^(cert-manager\.io\/inject-|service\.beta\.openshift\.io\/inject-cabundle$)/;

export const carrierName = ({ name }: PublishSettings): string => `${name}-conversion`;

export const base64 = (text: string | undefined): string | undefined => text && Buffer.from(text).toString('base64');

export const marked = <T extends ManifestObject>(object: T, { name }: PublishSettings): T => ({
  ...object,
  metadata: { ...object.metadata, labels: { ...object.metadata.labels, [exportLabel]: name } },
});

/** A webhook's address, with the flags applied. */
export function addressOf(
  { url, service, caBundle }: ClientConfig,
  { webhookUrl, webhookCa, namespace }: PublishSettings,
): Address {
  // Applying a placeholder such as `Cg==` again would conflict with the CA that has been injected since.
  const given = Buffer.from(caBundle ?? '', 'base64').includes('-----BEGIN') ? caBundle : undefined;
  const ca = base64(webhookCa) ?? given;
  if (!service) return { url, caBundle: ca };
  if (webhookUrl) return { url: webhookUrl + (service.path ?? ''), caBundle: ca };
  const serviceNamespace = service.namespace || namespace;
  if (!serviceNamespace)
    throw new SettingsError(
      `The webhook's Service ${service.name} has no namespace. Name the operator's with --namespace.`,
    );
  return { service: { ...service, namespace: serviceNamespace }, caBundle: ca };
}

/** Home itself must not call a webhook on kcp, which would show it real names, or one that only the copies serve. */
export function markedConfiguration(
  configuration: WebhookConfiguration,
  settings: PublishSettings,
  mode: Mode,
): WebhookConfiguration {
  const webhooks = configuration.webhooks?.map((webhook) => ({
    ...webhook,
    clientConfig: addressOf(webhook.clientConfig, settings),
    ...((settings.backend === 'kcp' || mode === 'each') && {
      matchConditions: [relayOnlyCondition, ...(webhook.matchConditions ?? [])],
    }),
  }));
  return marked({ ...configuration, webhooks }, settings);
}

export const converterOf = ({ spec: { conversion } }: ManifestCrd): Converter | undefined =>
  conversion?.strategy === 'Webhook' ? conversion.webhook : undefined;

/** A schema cannot change and an exported kind has no CRD in home, so this is where a converter's CA can be injected. */
export function conversionCarrier(crds: readonly ManifestCrd[], settings: PublishSettings): WebhookConfiguration[] {
  const annotations: Record<string, string> = {};
  const webhooks = crds.flatMap((crd) => {
    const converter = converterOf(crd);
    if (!converter) return [];
    for (const [key, value] of Object.entries(crd.metadata.annotations ?? {})) {
      if (!injectionAnnotation.test(key)) continue;
      if ((annotations[key] ??= value) !== value)
        throw new SettingsError(
          `${crd.metadata.name} has ${key}: ${value}, but another CRD has ${annotations[key]}. One export's converters share a CA: publish them apart.`,
        );
    }
    const clientConfig = addressOf(converter.clientConfig, settings);
    return [
      {
        name: crd.metadata.name,
        clientConfig,
        admissionReviewVersions: converter.conversionReviewVersions,
        sideEffects: 'None',
      },
    ];
  });
  if (webhooks.length === 0) return [];
  const metadata = {
    name: carrierName(settings),
    labels: { [conversionLabel]: 'true' },
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
  };
  return [
    marked(
      { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration', metadata, webhooks },
      settings,
    ),
  ];
}

export const servicesOf = (configurations: readonly WebhookConfiguration[]): NonNullable<ClientConfig['service']>[] =>
  configurations.flatMap(({ webhooks = [] }) => webhooks.flatMap(({ clientConfig }) => clientConfig.service ?? []));

export function matchesResource(
  rule: { apiGroups?: string[]; resources?: string[] },
  { group, resource }: GroupResource,
): boolean {
  const matches = (names: readonly string[] = [], name: string): boolean =>
    names.some((each) => ['*', name].includes(each.split('/')[0] ?? ''));
  return matches(rule.apiGroups, group) && matches(rule.resources, resource);
}

/** Names what will keep a printed webhook from being called. `relayed` are the resources whose reviews tenants send. */
export function noteWebhookGaps(
  configurations: readonly WebhookConfiguration[],
  relayed: readonly GroupResource[],
  settings: PublishSettings,
  mode: Mode,
  note: Note,
): void {
  const idle = configurations.flatMap(({ webhooks = [] }) =>
    webhooks.filter(({ rules }) =>
      rules?.every((rule) => !relayed.some((resource) => matchesResource(rule, resource))),
    ),
  );
  const kinds = settings.backend === 'kcp' ? 'exported' : 'exported or claimed';
  if (idle.length > 0)
    note(`Tenants never call ${inWords(idle.map(({ name }) => name))}, whose rules match no ${kinds} kind.`);

  const withoutCa = configurations.filter(
    ({ metadata, webhooks = [] }) =>
      !Object.keys(metadata.annotations ?? {}).some(
        (key) => injectionAnnotation.test(key) || key === memberCaAnnotation,
      ) && webhooks.some(({ clientConfig }) => !clientConfig.caBundle),
  );
  if (withoutCa.length > 0)
    note(
      `No CA is given for the webhooks of ${inWords(withoutCa.map(({ metadata }) => metadata.name))}. ${mode === 'each' ? 'A copy cannot write it there. Unless a Job does, give all copies one certificate and' : 'Unless the operator writes it there,'} pass --webhook-ca-file.`,
    );
}
