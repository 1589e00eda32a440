/** Lists what the flat view of a virtual workspace does with its custom kinds. */
import { isBuiltIn } from '../../views/flat/built-in-kinds.ts';
import type { FlatScope } from '../../views/flat/scope.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { resourceName, sameResource } from '../../lib/kube/resource.ts';
import type { Endpoint } from '../../lib/kube/url.ts';
import type { Workspace, Membership } from '../../workspaces/membership.ts';
import type { Examination } from './run.ts';
import { describeResource } from './flat-fields.ts';
import type { Serving } from './kinds.ts';
import { crdOf, listCrds, type Schema, schemaOf } from './schema.ts';

export interface Flattened {
  endpoint: Endpoint;
  home: Workspace;
  membership: Membership;
  members: readonly Serving[];
}

export async function describeFlat(
  exam: Examination,
  { endpoint, home, membership, members }: Flattened,
): Promise<void> {
  const { exported } = membership.baseline;
  const scope: FlatScope = {
    rules: exam.flatRules,
    home: home.id,
    isMember: (id) => membership.members.has(id),
    isKnown: (id) => membership.members.has(id),
    lifecycle: endpoint.type === 'initializing' || endpoint.type === 'terminating',
    isExported: (resource) => exported.some((kind) => sameResource(kind, resource)),
    kindOf: () => undefined,
  };
  const defined = await Promise.all(members.map((member) => schemasOf(exam, endpoint, member, scope)));
  const resources = new Map<string, { kind: Kind; schemas: Schema[] }>();
  for (const { kind, schema } of [
    ...exported.map((kind) => ({ kind, schema: kind.schema as Schema | undefined })),
    ...defined.flat(),
  ]) {
    const resource = resources.get(resourceName(kind)) ?? { kind, schemas: [] };
    if (schema) resource.schemas.push(schema);
    resources.set(resourceName(kind), resource);
  }
  const described = [...resources.values()].map(({ kind, schemas }) => describeResource(kind, schemas, scope));
  exam.notebook.flat.push(...described.sort((a, b) => a.resource.localeCompare(b.resource)));
}

async function schemasOf(
  exam: Examination,
  endpoint: Endpoint,
  { visit, kinds }: Serving,
  scope: FlatScope,
): Promise<{ kind: Kind; schema: Schema }[]> {
  const custom = kinds.filter((kind) => !isBuiltIn(kind) && !kind.group.endsWith('.kcp.io') && !scope.isExported(kind));
  const crds = custom.length > 0 && exam.seesInside(endpoint) ? await listCrds(visit) : [];
  return custom.flatMap((kind) => {
    const schema = schemaOf(crdOf(crds, kind), kind.version);
    if (!schema) visit.note(`The fields of ${resourceName(kind)} are not listed: no CRD of it can be read there.`);
    return schema ? [{ kind, schema }] : [];
  });
}
