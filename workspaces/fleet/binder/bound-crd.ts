/** The CRD that a binding gets for one exported resource. */
import { crds } from '../../../lib/kube/kcp.ts';
import type { APIBinding, APIResourceSchema, Condition, Crd, ExportedResource } from '../../../lib/kube/kcp-shapes.ts';
import { groupVersionPath, pathOf } from '../../../lib/kube/resource.ts';
import {
  allowsLoss,
  commandToAllowLoss,
  describeLosses,
  lossesOf,
  schemaHeldBack,
  storageOfCrd,
} from '../../../lib/kube/schema-loss.ts';
import { hasCode, messageOf, type StatusError } from '../../../lib/kube/status.ts';
import { type Conversion, conversionFor, keepConversion } from './admission-conversion.ts';
import type { Api } from './api.ts';
import type { Problem } from './conditions.ts';
import { crdNameOf, findSchema } from './export.ts';
import type { Cluster, ReconcileContext } from './fleet.ts';
import { fleetCrds } from './install.ts';
import { bindingFinalizer, crdKeys, crdType } from './metadata.ts';

/** Kubernetes requires this annotation on CRDs in its own groups, such as those of the Gateway API. */
const approvalAnnotation = 'api-approved.kubernetes.io';

export const namingConflicts = 'NamingConflicts';

/**
 * The state of one exported resource. Both fields can be set: a CRD goes on serving when its next schema is missing or
 * rejected.
 */
export interface CrdResult {
  /** Always one that was made for this binding. */
  crd?: Crd;
  problem?: Problem;
}

/** Creates, adopts or updates the CRD, unless its name is taken or the update would drop data. */
export async function ensureBoundCrd(
  binding: APIBinding,
  provider: Cluster,
  resource: ExportedResource,
  context: ReconcileContext,
): Promise<CrdResult> {
  const { api, boundCrds, schemaRejections } = context.cluster;
  const name = crdNameOf(resource);
  const cached = context.inputs.find(boundCrds, name);
  const { schema, problem } = findSchema(context.inputs, provider, resource);
  if (!schema) return { crd: cached && isMadeFor(binding, cached) ? cached : undefined, problem };

  let crd = cached ?? (await api.find<Crd>(pathOf({ ...crds, name })));
  if (crd && !isMadeFor(binding, crd)) {
    if (!isLeftByEarlierBinding(binding, crd, context)) return { problem: nameConflictWith(crd) };
    crd = await api.update(crds, crd, {
      ...crd,
      ...crdType,
      metadata: { name, annotations: ownerAnnotations(binding) },
    });
  }
  if (!crd && (await isServed(api, schema))) return { problem: alreadyServed(schema) };
  const current = crd?.spec.conversion;
  const conversion = (declared: Conversion): Conversion =>
    conversionFor({ binding, provider, name }, { declared, current }, context);
  if (crd && isCurrent(crd, schema))
    return resultOf(await keepConversion(api, crd, conversion(schema.spec.conversion)));
  const held = crd && heldBack(crd, schema, provider);
  if (crd && held) return { crd: await keepConversion(api, crd, conversion(current)), problem: held };
  try {
    const wanted = crdFor(
      binding,
      { ...schema, spec: { ...schema.spec, conversion: conversion(schema.spec.conversion) } },
      crd,
    );
    return resultOf(await (crd ? api.update(crds, crd, wanted) : api.create(crds, wanted)));
  } catch (error) {
    if (!hasCode(error, 400, 403, 413, 422)) throw error;
    const problem = schemaRejections.get(schema) ?? refused(schema, error);
    schemaRejections.set(schema, problem);
    return { crd, problem };
  }
}

/**
 * Whether the CRD belongs to the binding. Compares names, not UIDs, so that a binding restored from a backup finds its
 * data again.
 */
export function isMadeFor(binding: APIBinding, { metadata: { labels, annotations } }: Crd): boolean {
  const owner = Object.entries(ownerAnnotations(binding));
  return labels?.[crdKeys.purpose] === 'binding' && owner.every(([key, value]) => annotations?.[key] === value);
}

/** Whether the CRD was made for the same export, by a binding that has gone and left its data. */
function isLeftByEarlierBinding(
  binding: APIBinding,
  { metadata }: Crd,
  { cluster, inputs }: ReconcileContext,
): boolean {
  const { [crdKeys.binding]: name, [crdKeys.export]: reference } = metadata.annotations ?? {};
  const inFull = (text = ''): string => (text.includes(':') ? text : `${cluster.id}:${text}`);
  if (metadata.labels?.[crdKeys.purpose] !== 'binding' || name === undefined) return false;
  if (inFull(reference) !== inFull(ownerAnnotations(binding)[crdKeys.export])) return false;
  return (
    name === binding.metadata.name ||
    !inputs.find(cluster.bindings, name)?.metadata.finalizers?.includes(bindingFinalizer)
  );
}

/** Deletes the CRD, and with it all of the tenant's objects of that kind. It logs a warning first. */
export async function deleteBoundCrd(binding: APIBinding, crd: Crd, { cluster, log }: ReconcileContext): Promise<void> {
  const reason = `APIBinding "${binding.metadata.name}" was deleted without --cascade=orphan`;
  const objects = await countObjects(cluster.api, crd);
  log.warn(
    { workspace: cluster.id, crd: crd.metadata.name, objects, reason },
    'the binder deletes a CRD and its objects',
  );
  await cluster.api.delete(crds, crd);
}

/**
 * Counts the CRD's objects for the log. A failure, as when the provider's conversion webhook is gone, must not block
 * the deletion.
 */
async function countObjects(api: Api, crd: Crd): Promise<number | string> {
  if (!isEstablished(crd)) return 0;
  const { group, names, versions } = crd.spec;
  const served = versions.filter((version) => version.served);
  const version = served.find(({ storage }) => storage) ?? served[0];
  if (!version) return 'unknown: no version is served';
  return api
    .count({ group, version: version.name, resource: names.plural })
    .catch((error: unknown) => `unknown: ${messageOf(error)}`);
}

/** Why the CRD must not get this schema yet, if that would cost the tenant data. */
function heldBack(crd: Crd, schema: APIResourceSchema, provider: Cluster): Problem | undefined {
  const current = crd.metadata.annotations?.[crdKeys.schema] ?? '';
  const losses = allowsLoss(schema, current) ? [] : lossesOf(storageOfCrd(crd), schema.spec);
  if (losses.length === 0) return undefined;
  return {
    reason: schemaHeldBack,
    message:
      `${crd.metadata.name} keeps schema "${current}", because "${schema.metadata.name}" would drop ${describeLosses(losses)}. ` +
      `If that is meant, the provider says so in cluster ${provider.id}: ${commandToAllowLoss(schema, current)}`,
  };
}

export const isEstablished = (crd: Crd): boolean => conditionOf(crd, 'Established')?.status === 'True';

const conditionOf = ({ status }: Crd, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

const isCurrent = (crd: Crd, schema: APIResourceSchema): boolean =>
  crd.metadata.annotations?.[crdKeys.schemaUid] === schema.metadata.uid;

function ownerAnnotations({ metadata, spec }: APIBinding): Record<string, string> {
  const { path, name } = spec?.reference?.export ?? {};
  return { [crdKeys.binding]: metadata.name, [crdKeys.export]: [path, name].filter(Boolean).join(':') };
}

function crdFor(binding: APIBinding, { metadata, spec }: APIResourceSchema, current: Crd | undefined): Crd {
  const { group, names, scope, conversion } = spec;
  const approved = metadata.annotations?.[approvalAnnotation];
  const versions = spec.versions.map((version) => ({ ...version, schema: { openAPIV3Schema: version.schema } }));
  // A CRD may not drop a version that objects could still be stored in.
  const retired = (current?.spec.versions ?? [])
    .filter(
      ({ name }) => current?.status?.storedVersions?.includes(name) && !versions.some((kept) => kept.name === name),
    )
    .map((version) => ({ ...version, served: false, storage: false }));
  return {
    ...crdType,
    metadata: {
      name: `${names.plural}.${group}`,
      labels: { [crdKeys.purpose]: 'binding' },
      annotations: {
        ...ownerAnnotations(binding),
        [crdKeys.schema]: metadata.name,
        [crdKeys.schemaUid]: metadata.uid ?? '',
        ...(approved && { [approvalAnnotation]: approved }),
      },
    },
    spec: { group, names, scope, conversion, versions: [...versions, ...retired] },
  };
}

function resultOf(crd: Crd): CrdResult {
  const { name } = crd.metadata;
  const names = conditionOf(crd, 'NamesAccepted');
  if (names?.status === 'False') {
    const message = `A name of ${name} is taken: ${names.message}. Rename it in the export, or delete the CRD that has it, which deletes its objects.`;
    return { crd, problem: { reason: namingConflicts, message } };
  }
  if (isEstablished(crd)) return { crd };
  return { crd, problem: { reason: 'WaitingForEstablished', message: `The API server does not serve ${name} yet.` } };
}

/**
 * Whether the cluster already serves the resource or kind. Asks discovery, since a CRD named like a built-in or
 * aggregated resource would get that resource granted to the provider.
 */
async function isServed(api: Api, { spec: { group, names } }: APIResourceSchema): Promise<boolean> {
  if (fleetCrds.some(({ spec }) => spec.group === group && spec.names.plural === names.plural)) return true;
  const path = group ? `/apis/${encodeURIComponent(group)}` : undefined;
  const versions = path ? (await api.find<{ versions: { version: string }[] }>(path))?.versions : [{ version: 'v1' }];
  for (const { version } of versions ?? []) {
    const list = await api.find<{ resources?: { name: string; kind: string }[] }>(groupVersionPath({ group, version }));
    const resources = list?.resources?.filter(({ name }) => !name.includes('/'));
    if (resources?.some(({ name, kind }) => name === names.plural || kind === names.kind)) return true;
  }
  return false;
}

function refused({ metadata }: APIResourceSchema, { code, message }: StatusError): Problem {
  const fix =
    code === 403 ? "Check the binder's rights here, and admission policies." : 'The export must name another.';
  return {
    reason: 'APIResourceSchemaInvalid',
    message: `This cluster refuses schema "${metadata.name}". ${fix} The API server says: ${message}.`,
  };
}

const alreadyServed = ({ spec: { group, names } }: APIResourceSchema): Problem => ({
  reason: namingConflicts,
  message: `This cluster already serves ${names.plural} or the kind ${names.kind} in API group "${group}". Remove that API, or have the export use other names.`,
});

function nameConflictWith({ metadata: { name, annotations } }: Crd): Problem {
  const other = annotations?.[crdKeys.binding];
  const message = other
    ? `${name} belongs to APIBinding "${other}" of export ${annotations[crdKeys.export]}. To keep its objects, delete that binding with --cascade=orphan and bind the same export again. Deleting the CRD deletes them.`
    : `This cluster has a CRD of its own named ${name}. To bind, delete it, which deletes its objects.`;
  return { reason: namingConflicts, message };
}
