/** The APIResourceSchema of a CRD, and the CRD itself for a kind that stays in home. */
import { SettingsError } from '../../config/settings-error.ts';
import type { APIResourceSchema } from '../../lib/kube/kcp-shapes.ts';
import { unsignedRelayPath } from '../../lib/kube/relay-url.ts';
import { contentHash } from './print.ts';
import type { PublishSettings } from './settings.ts';
import type { ManifestCrd, ManifestObject } from './shapes.ts';
import { addressOf, base64, carrierName, converterOf } from './webhooks.ts';

export type Schema = ManifestObject & Pick<APIResourceSchema, 'spec'>;

const approvalAnnotation = 'api-approved.kubernetes.io';

/** A schema cannot change, so it is named by its content: a release that changes a CRD adds a schema. */
export function schemaOf(crd: ManifestCrd, settings: PublishSettings): Schema {
  const { group, names, scope } = crd.spec;
  if (crd.metadata.name !== `${names.plural}.${group}`)
    throw new SettingsError(`The CRD ${crd.metadata.name} must be named ${names.plural}.${group}.`);
  const versions = crd.spec.versions.map(({ schema, selectableFields, ...version }) => {
    if (settings.backend === 'kcp' && !/^v[1-9]\d*([a-z]+[1-9]\d*)?$/.test(version.name))
      throw new SettingsError(
        `The CRD ${crd.metadata.name} has the version ${version.name}. kcp takes only names such as v1 and v2beta1.`,
      );
    return { ...version, ...(settings.backend === 'fleet' && { selectableFields }), schema: schema.openAPIV3Schema };
  });
  const spec = {
    group,
    // kcp does not default these.
    names: {
      ...names,
      singular: names.singular || names.kind.toLowerCase(),
      listKind: names.listKind || `${names.kind}List`,
    },
    scope,
    conversion: conversionOf(crd, settings),
    versions,
  };
  const approval = crd.metadata.annotations?.[approvalAnnotation];
  const metadata = {
    name: `r${contentHash([spec, approval])}.${crd.metadata.name}`,
    annotations: approval === undefined ? undefined : { [approvalAnnotation]: approval },
  };
  return { apiVersion: 'apis.kcp.io/v1alpha1', kind: 'APIResourceSchema', metadata, spec };
}

function conversionOf(crd: ManifestCrd, settings: PublishSettings) {
  const converter = converterOf(crd);
  if (!converter) return crd.spec.versions.length > 1 ? { strategy: 'None' } : undefined;
  const { backend, gateway, workspace: provider } = settings;
  const path = unsignedRelayPath({
    type: 'conversion',
    provider,
    configuration: carrierName(settings),
    webhook: crd.metadata.name,
  });
  const clientConfig =
    backend === 'kcp'
      ? { url: gateway.url + path, caBundle: base64(gateway.ca) }
      : addressOf(converter.clientConfig, settings);
  return { strategy: 'Webhook', webhook: { ...converter, clientConfig } };
}

export function homeCrd(crd: ManifestCrd, settings: PublishSettings): ManifestCrd {
  const converter = converterOf(crd);
  if (!converter) return crd;
  const webhook = { ...converter, clientConfig: addressOf(converter.clientConfig, settings) };
  return { ...crd, spec: { ...crd.spec, conversion: { strategy: 'Webhook', webhook } } };
}
