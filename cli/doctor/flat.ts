/** Lists what the flat view of a virtual workspace does with its custom kinds. */
import type { Kind } from '../../lib/kube/kinds.ts';
import { isAmong, resourceName } from '../../lib/kube/resource.ts';
import { indexAliases } from '../../views/flat/aliases.ts';
import { isBuiltIn } from '../../views/flat/built-in-kinds.ts';
import { withProfile } from '../../views/flat/rules.ts';
import type { FlatScope } from '../../views/flat/scope.ts';
import { namesResource } from '../../workspaces/grants/grant.ts';
import type { Membership, Workspace } from '../../workspaces/membership.ts';
import { type Endpoint, traitsOf } from '../../workspaces/virtual/definitions.ts';
import { describeResource } from './flat-fields.ts';
import type { DiscoveredMember } from './kinds.ts';
import { checkLongNamespaces } from './long-namespaces.ts';
import type { DoctorRun } from './run.ts';
import { crdOf, listCrds, type Schema, schemaOf } from './schema.ts';

export interface FlatViewInput {
  endpoint: Endpoint;
  home: Workspace;
  membership: Membership;
  members: readonly DiscoveredMember[];
}

export function flatScopeOf(run: DoctorRun, { endpoint, home, membership }: FlatViewInput): FlatScope {
  const { exported } = membership.baseline;
  const aliases = indexAliases(Array.from(membership.members.values(), ({ id }) => id));
  return {
    rules: withProfile(run.flatRules, membership.baseline.flatProfile),
    home: home.id,
    isMember: (id) => membership.members.has(id),
    isKnown: (id) => membership.members.has(id),
    aliases: () => aliases,
    lifecycle: traitsOf(endpoint).isLifecycle,
    isExported: (resource) => isAmong(exported, resource),
    isClaimed: (resource) => traitsOf(endpoint).exportsKinds && namesResource(membership.baseline.fromHome, resource),
    kindOf: () => undefined,
  };
}

export async function describeFlat(run: DoctorRun, input: FlatViewInput): Promise<void> {
  const { endpoint, membership, members } = input;
  const { exported } = membership.baseline;
  const scope = flatScopeOf(run, input);
  await Promise.all(members.map((member) => checkLongNamespaces(member, scope)));
  const defined = await Promise.all(members.map((member) => schemasOf(run, endpoint, member, scope)));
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
  run.reportBuilder.flat.push(...described.sort((a, b) => a.resource.localeCompare(b.resource)));
}

async function schemasOf(
  run: DoctorRun,
  endpoint: Endpoint,
  { client, kinds }: DiscoveredMember,
  scope: FlatScope,
): Promise<{ kind: Kind; schema: Schema }[]> {
  const custom = kinds.filter((kind) => !isBuiltIn(kind) && !kind.group.endsWith('.kcp.io') && !scope.isExported(kind));
  const crds = custom.length > 0 && run.canReadMemberConfig(endpoint) ? await listCrds(client) : [];
  return custom.flatMap((kind) => {
    const schema = schemaOf(crdOf(crds, kind), kind.version);
    if (!schema) client.note(`The fields of ${resourceName(kind)} are not listed: no CRD of it can be read there.`);
    return schema ? [{ kind, schema }] : [];
  });
}
