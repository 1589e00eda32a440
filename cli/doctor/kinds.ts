/** Compares members' discovery, and reports kinds that are missing or that conflict. */
import type { Condition, KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { disagreement, type Kind, sameKindAndScope } from '../../lib/kube/kinds.ts';
import { apiVersionOf, type GroupResource, isAmong, resourceName } from '../../lib/kube/resource.ts';
import { isBuiltIn } from '../../views/flat/built-in-kinds.ts';
import { grantedPart } from '../../workspaces/grants/grant.ts';
import type { Member } from '../../workspaces/membership.ts';
import type { DoctorClient } from './client.ts';
import type { DoctorRun } from './run.ts';
import { falseConditionMessages, formatList, shellQuote } from './wording.ts';

/** A reachable member, and the kinds that it serves under its grant. */
export interface DiscoveredMember {
  member: Member;
  client: DoctorClient;
  kinds: readonly Kind[];
}

/** One resource as the merged views serve it. */
interface MergedResource {
  preferred: Kind;
  /** The member, or the export's schema, that `preferred` comes from. */
  definedBy: string;
  /** For each version, the members that serve it. */
  versions: Map<string, string[]>;
}

const apiServices = { group: 'apiregistration.k8s.io', version: 'v1', resource: 'apiservices' };

interface APIService extends KubeObject {
  spec: { group: string; version: string; service?: { namespace: string; name: string } | null };
  status?: { conditions?: Condition[] };
}

/** Check this before a list: a user with few rights gets 403 even for a resource that is not installed. */
export const serves = ({ kinds }: Pick<DiscoveredMember, 'kinds'>, resource: GroupResource): boolean =>
  isAmong(kinds, resource);

/** Reads each member's discovery. The result is in order of precedence: home first, then by id. */
export async function discoverMembers(
  run: DoctorRun,
  members: readonly Member[],
  homeId: string,
): Promise<DiscoveredMember[]> {
  const rank = ({ id }: Member): string => (id === homeId ? '' : id);
  const ranked = members.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
  const read = ranked.map(async (member) => {
    const client = run.clientFor(member);
    const kinds = await client.check('discovery', () => client.kinds(member.discoveryCache));
    // One without a resource only stands for its group version, so no member can lack it.
    const granted = kinds?.flatMap((kind) => (kind.resource ? grantedPart(kind, [member.grant]) : []));
    return granted ? [{ member, client, kinds: granted }] : [];
  });
  return (await Promise.all(read)).flat();
}

/** Reports where members differ from the merged kinds. A resource that a member lacks counts only if `isExpected`. */
export function compareKinds(
  members: readonly DiscoveredMember[],
  baseline: readonly Kind[],
  isExpected: (kind: Kind, member: DiscoveredMember) => boolean,
): void {
  const merged = merge([
    { name: "the export's schema", kinds: baseline },
    ...members.map(({ client, kinds }) => ({ name: client.workspace, kinds })),
  ]);
  for (const member of members) {
    const builtIn: string[] = [];
    for (const [name, resource] of merged) {
      const own = member.kinds.filter((kind) => resourceName(kind) === name);
      const missingVersions = [...resource.versions.keys()].filter(
        (version) => !own.some((kind) => kind.version === version),
      );
      if (own[0] && !sameKindAndScope(own[0], resource.preferred)) reportConflict(member.client, own[0], resource);
      else if (missingVersions.length === 0 || (own.length === 0 && !isExpected(resource.preferred, member))) continue;
      else if (isBuiltIn(resource.preferred))
        builtIn.push(own.length > 0 ? `${name} ${missingVersions.join(' and ')}` : name);
      else if (own.length > 0) reportVersions(member.client, own, missingVersions, resource);
      else reportMissing(member.client, resource);
    }
    if (builtIn.length > 0)
      member.client.note(`Its Kubernetes version or flags leave out what other members serve: ${formatList(builtIn)}.`);
  }
}

/** Reports an accepted claim on a resource that the member does not serve. */
export function reportUnserved(client: DoctorClient, resource: GroupResource): void {
  client.report({
    code: 'kind-missing',
    object: resourceName(resource),
    cause: 'The export claims it and the binding accepts, but this workspace serves no such resource.',
    fix: "Install its CRD there, or correct the claim's group and resource. The resource is the plural, in lower case.",
  });
}

/** Reports unavailable APIServices. In discovery alone, they look like a CRD that was never installed. */
export async function checkAggregatedApis({ client }: DiscoveredMember): Promise<void> {
  for (const { metadata, spec, status } of await client.list<APIService>(apiServices)) {
    const problems = falseConditionMessages(status?.conditions);
    if (!spec.service || problems.length === 0) continue;
    client.report({
      code: 'aggregated-api-down',
      object: `APIService ${metadata.name}`,
      cause: `The kinds of ${apiVersionOf(spec)} are not served: ${problems.join(' ')}`,
      fix: `Start the server behind Service ${spec.service.namespace}/${spec.service.name}. If it is gone for good, run there:`,
      snippet: `kubectl delete apiservice ${shellQuote(metadata.name)}`,
    });
  }
}

function merge(ranked: readonly { name: string; kinds: readonly Kind[] }[]): Map<string, MergedResource> {
  const merged = new Map<string, MergedResource>();
  for (const { name, kinds } of ranked) {
    for (const kind of kinds) {
      const resource: MergedResource = merged.get(resourceName(kind)) ?? {
        preferred: kind,
        definedBy: name,
        versions: new Map(),
      };
      merged.set(resourceName(kind), resource);
      const servedBy = resource.versions.get(kind.version) ?? [];
      if (sameKindAndScope(kind, resource.preferred)) resource.versions.set(kind.version, [...servedBy, name]);
    }
  }
  return merged;
}

function reportConflict(client: DoctorClient, own: Kind, { preferred, definedBy }: MergedResource): void {
  client.report({
    code: 'kind-conflict',
    object: resourceName(own),
    cause: `${disagreement('This workspace', own, preferred)} The merged views follow ${definedBy}.`,
    fix: `A CRD's scope and kind cannot be edited. Save its objects, delete it there, and make it again to match ${definedBy}.`,
  });
}

function reportVersions(
  client: DoctorClient,
  own: readonly Kind[],
  missingVersions: string[],
  { preferred, versions }: MergedResource,
): void {
  const others = [...new Set(missingVersions.flatMap((version) => versions.get(version) ?? []))];
  client.report({
    code: 'version-missing',
    object: resourceName(preferred),
    cause:
      `It is served there as ${formatList(own.map(({ version }) => version))}, but not as ${formatList(missingVersions)}, unlike in ` +
      `${formatList(others)}. A client that asks for ${missingVersions[0]} does not see this workspace's objects.`,
    fix: `Update the CRD there so that it serves ${formatList(missingVersions)}, or have controllers use a version that all members serve.`,
  });
}

function reportMissing(client: DoctorClient, { preferred, definedBy, versions }: MergedResource): void {
  client.report({
    code: 'kind-missing',
    object: resourceName(preferred),
    cause:
      `It is in ${formatList([...new Set([...versions.values()].flat())])}, but this workspace does not serve it. ` +
      `Clients get 404 there, or: no matches for kind "${preferred.kind}".`,
    fix: preferred.group.endsWith('.kcp.io')
      ? 'Run the gateway with --manage-fleet, which installs it.'
      : `Install its CRD there, to match ${definedBy}. If members are meant to differ, pass --ignore kind-missing.`,
  });
}
