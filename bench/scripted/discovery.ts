import { createHash } from 'node:crypto';
import { aggregatedMediaType, aggregatedVersionOf } from '../../lib/kube/accept.ts';
import { aggregatedList, apiResourceList, groupsOf } from '../../lib/kube/discovery-write.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type GroupVersion, groupVersionPath } from '../../lib/kube/resource.ts';
import { type Asked, refuse } from './server.ts';

export function kindOf({ group, version }: GroupVersion, kind: string, namespaced = true): Kind {
  const singular = kind.toLowerCase();
  const verbs = ['create', 'delete', 'deletecollection', 'get', 'list', 'patch', 'update', 'watch'];
  return { group, version, resource: `${singular}s`, kind, singular, namespaced, verbs, subresources: [] };
}

/** The first 15 are in the core group, and the others are dealt into 19 more. Every other one has a status. */
function madeUpKind(index: number): Kind {
  const groupVersion = { group: index < 15 ? '' : `group${index % 19}.example.k8s.io`, version: 'v1' };
  const kind = kindOf(groupVersion, `Made${index}Configuration`, index % 3 > 0);
  if (index % 2) return kind;
  const responseKind = { ...groupVersion, kind: kind.kind };
  const subresources = [{ name: 'status', verbs: ['get', 'patch', 'update'], responseKind }];
  return { ...kind, shortNames: [`m${index}`], categories: ['all'], subresources };
}

const core = { group: '', version: 'v1' };
export const configMapKind = kindOf(core, 'ConfigMap');
export const rareKind = kindOf({ group: 'rare.example.com', version: 'v1' }, 'Orchid');

/** As many as kube-apiserver serves: 65 kinds in 20 groups. */
export const builtInKinds: readonly Kind[] = [
  configMapKind,
  kindOf(core, 'Namespace', false),
  ...Array.from({ length: 63 }, (_, index) => madeUpKind(index)),
];

/** ConfigMaps and further namespaced kinds, most in a group of their own. */
export const watchedKinds = (count: number): Kind[] =>
  [configMapKind, ...builtInKinds.filter(({ group, namespaced }) => group && namespaced)].slice(0, count);

/** Serves each group version, and the roots in the aggregated form with an ETag. Any other path gets 404. */
export function discoveryOf(kinds: readonly Kind[]): (asked: Asked) => void {
  const groups = groupsOf(kinds);
  const documents = new Map<string, { body: string; etag?: string }>();
  for (const { name: group, versions } of groups) {
    for (const { version, kinds: own } of versions) {
      const body = JSON.stringify(apiResourceList({ group, version }, own));
      documents.set(groupVersionPath({ group, version }), { body });
    }
  }
  for (const root of ['/api', '/apis']) {
    const own = groups.filter(({ name }) => (name === '') === (root === '/api'));
    const body = JSON.stringify(aggregatedList(own, 'v2'));
    documents.set(root, { body, etag: `"${createHash('sha512').update(body).digest('hex')}"` });
  }

  return (asked) => {
    const { path, request, response } = asked;
    const { body, etag } = documents.get(path) ?? {};
    if (!body) refuse(asked);
    else if (!etag) response.end(body);
    else if (aggregatedVersionOf(request.headers.accept) !== 'v2') refuse(asked, 406);
    else if (request.headers['if-none-match'] === etag) response.writeHead(304, { etag }).end();
    else response.writeHead(200, { etag, 'content-type': aggregatedMediaType('v2') }).end(body);
  };
}
