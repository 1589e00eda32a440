/** Kinds that members lack, or disagree on. */
import { isBuiltIn } from '../../views/flat/built-in-kinds.ts';
import type { Condition, KubeObject } from '../../lib/kube/kcp.ts';
import { agree, disagreement, type Kind } from '../../lib/kube/kinds.ts';
import { apiVersionOf, type GroupResource, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { grantedPart } from '../../workspaces/grants/grant.ts';
import type { Member } from '../../workspaces/membership.ts';
import type { Examination } from './examination.ts';
import type { Visit } from './visit.ts';
import { complaints, inWords, shellWord } from './wording.ts';

/** A member that answers, and what it serves under its grant. */
export interface Serving {
  member: Member;
  visit: Visit;
  kinds: readonly Kind[];
}

/** One resource as the merged views serve it. */
interface Merged {
  winner: Kind;
  /** Whose kind the winner is. */
  author: string;
  /** Who serves each version. */
  versions: Map<string, string[]>;
}

const apiServices = { group: 'apiregistration.k8s.io', version: 'v1', resource: 'apiservices' };

interface APIService extends KubeObject {
  spec: { group: string; version: string; service?: { namespace: string; name: string } | null };
  status?: { conditions?: Condition[] };
}

/** Asking for a resource that is not installed would get a narrow user a 403, and the reader a needless note. */
export const serves = ({ kinds }: Pick<Serving, 'kinds'>, resource: GroupResource): boolean =>
  kinds.some((kind) => sameResource(kind, resource));

/** In their order of rank: home, then by id. */
export async function readKinds(exam: Examination, members: readonly Member[], homeId: string): Promise<Serving[]> {
  const rank = ({ id }: Member): string => (id === homeId ? '' : id);
  const ranked = members.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
  const read = ranked.map(async (member) => {
    const visit = exam.visit(member);
    const kinds = await visit.check('discovery', () => visit.kinds(member.discoveryCache));
    return kinds ? [{ member, visit, kinds: kinds.flatMap((kind) => grantedPart(kind, [member.grant])) }] : [];
  });
  return (await Promise.all(read)).flat();
}

/** `isExpected` tells whether it is a fault that a member lacks a resource altogether. */
export function compareKinds(
  members: readonly Serving[],
  baseline: readonly Kind[],
  isExpected: (kind: Kind, member: Serving) => boolean,
): void {
  const merged = merge([
    { name: "the export's schema", kinds: baseline },
    ...members.map(({ visit, kinds }) => ({ name: visit.workspace, kinds })),
  ]);
  for (const member of members) {
    const builtIn: string[] = [];
    for (const [name, resource] of merged) {
      const own = member.kinds.filter((kind) => resourceName(kind) === name);
      const lacked = [...resource.versions.keys()].filter((version) => !own.some((kind) => kind.version === version));
      if (own[0] && !agree(own[0], resource.winner)) reportConflict(member.visit, own[0], resource);
      else if (lacked.length === 0 || (own.length === 0 && !isExpected(resource.winner, member))) continue;
      else if (isBuiltIn(resource.winner)) builtIn.push(own.length > 0 ? `${name} ${lacked.join(' and ')}` : name);
      else if (own.length > 0) reportVersions(member.visit, own, lacked, resource);
      else reportMissing(member.visit, resource);
    }
    if (builtIn.length > 0)
      member.visit.note(`Its Kubernetes version or flags leave out what other members serve: ${inWords(builtIn)}.`);
  }
}

/** A claim that a member has accepted, on a resource that nobody has. */
export function reportUnserved(visit: Visit, resource: GroupResource): void {
  visit.report({
    code: 'kind-missing',
    object: resourceName(resource),
    cause: 'The export claims it and the binding accepts, but this workspace serves no such resource.',
    fix: "Install its CRD there, or correct the claim's group and resource. The resource is the plural, in lower case.",
  });
}

/** An aggregated API that is down drops out of discovery, just as a CRD that was never installed. */
export async function checkAggregatedApis({ visit }: Serving): Promise<void> {
  for (const { metadata, spec, status } of await visit.list<APIService>(apiServices)) {
    const problems = complaints(status?.conditions);
    if (!spec.service || problems.length === 0) continue;
    visit.report({
      code: 'aggregated-api-down',
      object: `APIService ${metadata.name}`,
      cause: `The kinds of ${apiVersionOf(spec)} are not served: ${problems.join(' ')}`,
      fix: `Start the server behind Service ${spec.service.namespace}/${spec.service.name}. If it is gone for good, run there:`,
      snippet: `kubectl delete apiservice ${shellWord(metadata.name)}`,
    });
  }
}

function merge(ranked: readonly { name: string; kinds: readonly Kind[] }[]): Map<string, Merged> {
  const merged = new Map<string, Merged>();
  for (const { name, kinds } of ranked) {
    for (const kind of kinds) {
      const resource: Merged = merged.get(resourceName(kind)) ?? { winner: kind, author: name, versions: new Map() };
      merged.set(resourceName(kind), resource);
      const servers = resource.versions.get(kind.version) ?? [];
      if (agree(kind, resource.winner)) resource.versions.set(kind.version, [...servers, name]);
    }
  }
  return merged;
}

function reportConflict(visit: Visit, own: Kind, { winner, author }: Merged): void {
  visit.report({
    code: 'kind-conflict',
    object: resourceName(own),
    cause: `${disagreement('This workspace', own, winner)} The merged views follow ${author}.`,
    fix: `A CRD's scope and kind cannot be edited. Save its objects, delete it there, and make it again to match ${author}.`,
  });
}

function reportVersions(visit: Visit, own: readonly Kind[], lacked: string[], { winner, versions }: Merged): void {
  const others = [...new Set(lacked.flatMap((version) => versions.get(version) ?? []))];
  visit.report({
    code: 'version-missing',
    object: resourceName(winner),
    cause:
      `It is served there as ${inWords(own.map(({ version }) => version))}, but not as ${inWords(lacked)}, unlike in ` +
      `${inWords(others)}. A client that asks for ${lacked[0]} does not see this workspace's objects.`,
    fix: `Update the CRD there so that it serves ${inWords(lacked)}, or have controllers use a version that all members serve.`,
  });
}

function reportMissing(visit: Visit, { winner, author, versions }: Merged): void {
  visit.report({
    code: 'kind-missing',
    object: resourceName(winner),
    cause:
      `It is in ${inWords([...new Set([...versions.values()].flat())])}, but this workspace does not serve it. ` +
      `Clients get 404 there, or: no matches for kind "${winner.kind}".`,
    fix: winner.group.endsWith('.kcp.io')
      ? 'Run the gateway with --manage-fleet, which installs it.'
      : `Install its CRD there, to match ${author}. If members are meant to differ, pass --ignore kind-missing.`,
  });
}
