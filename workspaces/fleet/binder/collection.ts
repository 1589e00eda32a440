import { derive, type Live } from '../../../lib/async/live.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import type { GroupVersionResource } from '../../../lib/kube/resource.ts';
import { inform, type InformerOptions } from '../../../upstream/informer.ts';
import type { Upstream } from '../../../upstream/upstream.ts';

/** A cluster-scoped resource's objects. `byName` is missing until the first list, and stale during a `failure`. */
export type Collection<T> = Live<{ byName?: ReadonlyMap<string, T>; failure?: string }>;

export function watchCollection<T extends KubeObject>(
  upstream: Upstream,
  resource: GroupVersionResource,
  options: InformerOptions,
  read: (stored: T) => T = (stored) => stored,
): Collection<T> {
  return derive(inform<T>(upstream, resource, options), ({ objects, failure }) => ({
    byName: objects && new Map(objects.map((object) => [object.metadata.name, read(object)])),
    failure,
  }));
}
