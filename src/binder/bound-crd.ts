/** The CRD that a binding gets for one exported resource. */
import { crds } from '../kube/kcp.ts';
import { groupVersionPath, pathOf } from '../kube/resource.ts';
import { hasCode, type StatusError } from '../kube/status.ts';
import type { Api } from './api.ts';
import type { Problem } from './conditions.ts';
import { crdNameOf, findSchema } from './export.ts';
import type { Cluster, Pass } from './fleet.ts';
import { fleetCrds } from './install.ts';
import {
  type APIBinding,
  type APIResourceSchema,
  type Condition,
  type Crd,
  crdType,
  type ExportedResource,
  marks,
} from './objects.ts';

/** Kubernetes demands it of CRDs in its own groups, such as those of the Gateway API. */
const approval = 'api-approved.kubernetes.io';

export const namingConflicts = 'NamingConflicts';

/** Both can be there: a CRD goes on serving when its next schema is missing or refused. */
export interface Provision {
  /** Always one that was made for this binding. */
  crd?: Crd;
  problem?: Problem;
}

/** Creates or updates the CRD, unless its name is taken. */
export async function provide(
  binding: APIBinding,
  provider: Cluster,
  resource: ExportedResource,
  pass: Pass,
): Promise<Provision> {
  const { api, boundCrds, refusals } = pass.cluster;
  const name = crdNameOf(resource);
  const cached = pass.inputs.find(boundCrds, name);
  const { schema, problem } = findSchema(pass.inputs, provider, resource);
  if (!schema) return { crd: cached && isMadeFor(binding, cached) ? cached : undefined, problem };

  const crd = cached ?? (await api.find<Crd>(pathOf({ ...crds, name })));
  if (crd && !isMadeFor(binding, crd)) return { problem: takenBy(crd) };
  if (!crd && (await isServed(api, schema))) return { problem: alreadyServed(schema) };
  if (crd && isCurrent(crd, schema)) return assess(crd);
  try {
    const wanted = crdFor(binding, schema, crd);
    return assess(await (crd ? api.update(crds, crd, wanted) : api.create(crds, wanted)));
  } catch (error) {
    if (!hasCode(error, 400, 403, 413, 422)) throw error;
    const problem = refusals.get(schema) ?? refused(schema, error);
    refusals.set(schema, problem);
    return { crd, problem };
  }
}

/** By names and not by UID, so that a binding restored from a backup finds its data again. */
export function isMadeFor(binding: APIBinding, { metadata: { labels, annotations } }: Crd): boolean {
  const owner = Object.entries(ownerMarks(binding));
  return labels?.[marks.purpose] === 'binding' && owner.every(([key, value]) => annotations?.[key] === value);
}

export const isEstablished = (crd: Crd): boolean => conditionOf(crd, 'Established')?.status === 'True';

const conditionOf = ({ status }: Crd, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

const isCurrent = (crd: Crd, schema: APIResourceSchema): boolean =>
  crd.metadata.annotations?.[marks.schemaUid] === schema.metadata.uid;

function ownerMarks({ metadata, spec }: APIBinding): Record<string, string> {
  const { path, name } = spec?.reference?.export ?? {};
  return { [marks.binding]: metadata.name, [marks.export]: [path, name].filter(Boolean).join(':') };
}

function crdFor(binding: APIBinding, { metadata, spec }: APIResourceSchema, current: Crd | undefined): Crd {
  const { group, names, scope, conversion } = spec;
  const approved = metadata.annotations?.[approval];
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
      labels: { [marks.purpose]: 'binding' },
      annotations: {
        ...ownerMarks(binding),
        [marks.schema]: metadata.name,
        [marks.schemaUid]: metadata.uid ?? '',
        ...(approved && { [approval]: approved }),
      },
    },
    spec: { group, names, scope, conversion, versions: [...versions, ...retired] },
  };
}

function assess(crd: Crd): Provision {
  const { name } = crd.metadata;
  const names = conditionOf(crd, 'NamesAccepted');
  if (names?.status === 'False') {
    const message = `A name of ${name} is taken: ${names.message}. Delete the CRD that has it.`;
    return { crd, problem: { reason: namingConflicts, message } };
  }
  if (isEstablished(crd)) return { crd };
  return { crd, problem: { reason: 'WaitingForEstablished', message: `The API server does not serve ${name} yet.` } };
}

/** Asks discovery, which also knows built-in and aggregated resources. A CRD of such a name would pass for theirs. */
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

function takenBy({ metadata: { name, annotations } }: Crd): Problem {
  const other = annotations?.[marks.binding];
  const message = other
    ? `${name} belongs to APIBinding "${other}" of export ${annotations[marks.export]}. Delete one of the two bindings; if that one is gone, delete the CRD.`
    : `This cluster has a CRD of its own named ${name}. To bind, delete it, which deletes its objects.`;
  return { reason: namingConflicts, message };
}
