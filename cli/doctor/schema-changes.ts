/** Reports changes to an export's APIResourceSchemas that drop tenants' data. */
import { apiResourceSchemas, crds } from '../../lib/kube/kcp.ts';
import type { APIExport, APIResourceSchema, KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { pathOf, resourceName } from '../../lib/kube/resource.ts';
import {
  allowsLoss,
  commandToAllowLoss,
  describeLosses,
  lossesOf,
  storageOfCrd,
  storageOfSchema,
} from '../../lib/kube/schema-loss.ts';
import type { DoctorClient } from './client.ts';

type BoundCrd = KubeObject & Parameters<typeof storageOfCrd>[0];

const resourceOf = ({ spec }: APIResourceSchema): string =>
  resourceName({ group: spec.group, resource: spec.names.plural });

/** The export's schemas, each with all schemas of its resource in the order of their creation. */
async function schemasOf(
  home: DoctorClient,
  { spec }: APIExport,
): Promise<{ current: APIResourceSchema; all: APIResourceSchema[] }[]> {
  const ageOf = ({ metadata }: KubeObject): string =>
    `${metadata.creationTimestamp}${metadata.resourceVersion?.padStart(40, '0')}`;
  const schemas = (await home.list<APIResourceSchema>(apiResourceSchemas)).sort((a, b) =>
    ageOf(a) < ageOf(b) ? -1 : 1,
  );
  return schemas
    .filter(({ metadata }) => spec?.resources?.some(({ schema }) => schema === metadata.name))
    .map((current) => ({ current, all: schemas.filter((other) => resourceOf(other) === resourceOf(current)) }));
}

/** On a fleet: reports each CRD of a member that the binder keeps on an earlier schema. */
export async function checkBlockedSchemaChanges(
  home: DoctorClient,
  member: DoctorClient,
  apiExport: APIExport,
): Promise<void> {
  for (const { current } of await schemasOf(home, apiExport)) {
    const crd = await member.get<BoundCrd>(pathOf({ ...crds, name: resourceOf(current) }));
    const installed = crd?.metadata.annotations?.['wildgate.dev/schema'];
    if (!crd || installed === undefined || allowsLoss(current, installed)) continue;
    const losses = lossesOf(storageOfCrd(crd), current.spec);
    if (losses.length === 0) continue;
    member.report({
      code: 'schema-drops-data',
      object: `APIExport ${apiExport.metadata.name}, resource ${resourceOf(current)}`,
      cause: `Schema ${current.metadata.name} would drop ${describeLosses(losses)}, so this cluster keeps ${installed}.`,
      fix: `Name a schema in the export that keeps the data. If the loss is meant, run in ${home.workspace}:`,
      snippet: commandToAllowLoss(current, installed),
    });
  }
}

/** On kcp, which swaps a schema at once: compares the export's schemas with those that were made before and after them. */
export async function checkSchemaHistory(home: DoctorClient, apiExport: APIExport): Promise<void> {
  for (const { current, all } of await schemasOf(home, apiExport)) {
    const position = all.indexOf(current);
    for (const earlier of all.slice(0, position).reverse()) {
      const { name } = earlier.metadata;
      if (all.slice(0, position + 1).some((schema) => allowsLoss(schema, name))) break;
      const losses = lossesOf(storageOfSchema(earlier), current.spec);
      if (losses.length === 0) continue;
      home.report({
        code: 'schema-drops-data',
        object: `APIExport ${apiExport.metadata.name}, resource ${resourceOf(current)}`,
        cause:
          `Schema ${current.metadata.name} drops ${describeLosses(losses)}, which the earlier ${name} has. ` +
          'kcp does not hold such a change back: each object loses that data for good when it is next written.',
        fix: `Name a schema in the export that keeps the data. If the loss is meant, or ${name} was never used, run there:`,
        snippet: commandToAllowLoss(current, name),
      });
      break;
    }
    for (const later of all.slice(position + 1)) {
      const losses = allowsLoss(later, current.metadata.name) ? [] : lossesOf(storageOfSchema(current), later.spec);
      if (losses.length === 0) continue;
      const change = `Pointing APIExport ${apiExport.metadata.name} at schema ${later.metadata.name}`;
      home.note(`${change} would drop ${describeLosses(losses)}, and kcp would not hold that back.`);
    }
  }
}
