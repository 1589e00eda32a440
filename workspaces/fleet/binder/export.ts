import { createHash } from 'node:crypto';
import { apiExports } from '../../../lib/kube/kcp.ts';
import type { APIExport, APIResourceSchema, ExportedResource } from '../../../lib/kube/kcp-shapes.ts';
import { resourceName, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { condition, type Problem } from './conditions.ts';
import { ensureSlice } from './endpoints.ts';
import type { Cluster, ReconcileContext } from './fleet.ts';
import type { Inputs } from './inputs.ts';
import type { Outcome } from './loop.ts';

/** Reports in an export's status whether it can be bound, and creates its APIExportEndpointSlice. */
export async function reconcileExport(exported: APIExport, context: ReconcileContext): Promise<Outcome> {
  const { cluster, inputs } = context;
  const problems = (exported.spec?.resources ?? []).map((resource) => findSchema(inputs, cluster, resource).problem);
  await cluster.api.setStatus(apiExports, exported, { identityHash: identityOf(cluster.id, exported) }, [
    condition('Ready', ...problems, ...leftOutSchemas(exported)),
    condition('IdentityValid'),
  ]);
  await ensureSlice(exported, context);
  return 'settled';
}

/** `latestResourceSchemas` can name two schemas of one resource. Only the first is exported. */
const leftOutSchemas = ({ spec }: APIExport): Problem[] =>
  (spec?.latestResourceSchemas ?? [])
    .filter((name) => !spec?.resources?.some(({ schema }) => schema === name))
    .map((name) => ({
      reason: 'APIResourceSchemaInvalid',
      message: `"${name}" is not exported, since the export names another schema of that resource first. Remove one of them.`,
    }));

export const identityOf = (provider: WorkspaceId, { metadata }: APIExport): string =>
  createHash('sha256').update(`${provider}:${metadata.name}`).digest('hex');

export const crdNameOf = ({ group, name }: ExportedResource): string => resourceName({ group, resource: name });

/** The schema of an exported resource. It must define that very resource, or an export could name any other as its own. */
export function findSchema(
  inputs: Inputs,
  provider: Cluster,
  resource: ExportedResource,
): { schema: APIResourceSchema; problem?: undefined } | { schema?: undefined; problem: Problem } {
  const schema = inputs.find(provider.schemas, resource.schema);
  if (schema?.spec.group === resource.group && schema.spec.names.plural === resource.name) return { schema };
  const which = `APIResourceSchema "${resource.schema}" in cluster ${provider.id}`;
  const problem = schema
    ? {
        reason: 'APIResourceSchemaInvalid',
        message: `${which} does not define ${crdNameOf(resource)}. The export must name one that does.`,
      }
    : {
        reason: 'APIResourceSchemaNotFound',
        message: `There is no ${which}. Create it, or name another in the export.`,
      };
  return { problem };
}
