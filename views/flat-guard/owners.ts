/**
 * Refuses an owner that is in another workspace. A garbage collector looks for it beside its dependent, does not find
 * it, and deletes the dependent. An owner that is nowhere passes, as it does on any cluster.
 */
import { LRUCache } from 'lru-cache';
import { Lifetime } from '../../lib/async/clock.ts';
import { type Item, metaText } from '../../lib/kube/item.ts';
import { parseApiVersion } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { jsonStruct, metadata, objectMeta, ownerReference, type Struct } from '../../lib/kube/struct.ts';
import { isPathSegment } from '../../lib/kube/url.ts';
import { memoize } from '../../lib/memo.ts';
import { kindLookup } from '../../workspaces/discovery/served-kinds.ts';
import { inOwnWorkspace } from '../flat/codecs.ts';
import type { ViewContext } from '../view.ts';
import { ownedFromElsewhere, tooManyToCheck } from './errors.ts';
import type { FlatWrite, PendingWrite } from './pending-write.ts';
import { seesAny } from './search.ts';

interface Owner {
  group: string;
  kind: string;
  /** As the client gave it. */
  name: string;
  uid: string;
}

const ownerPointers = /^(\/metadata(\/ownerReferences.*)?)?$/;
/** Each owner that its dependent's workspace lacks costs a list in every other. */
const maxSearches = 16;
const searchMs = 5000;

/** The owners that were found beside a dependent, for each gateway. An object never moves, so none goes stale. */
const confirmedOf = memoize((_services: object) => new LRUCache<string, true>({ max: 20_000 }));

const referencesOf = (object: Struct | undefined): Struct[] =>
  object?.child(metadata)?.children(objectMeta.ownerReferences) ?? [];

export async function assertOwnersNear(context: ViewContext, pending: PendingWrite): Promise<void> {
  const { write } = pending;
  const confirmed = confirmedOf(context.services);
  let searches = 0;
  for (const owner of referencesOf(await pending.meant(ownerPointers)).flatMap(ownerOf)) {
    const key = `${write.workspace.id}/${owner.uid}`;
    if (confirmed.get(key)) continue;
    if (await isNear(context, owner, write)) {
      confirmed.set(key, true);
      continue;
    }
    const stored = await pending.stored();
    if (referencesOf(stored && jsonStruct(stored)).some((held) => held.text(ownerReference.uid) === owner.uid))
      continue;
    if (++searches > maxSearches)
      throw tooManyToCheck(`new owners that ${write.workspace.id} does not have`, maxSearches);
    if (await isElsewhere(context, owner, write)) throw ownedFromElsewhere(owner.kind, owner.name, write.workspace.id);
  }
}

/** Nothing for a reference that is incomplete: the API server refuses it, or merges it into one that it has. */
function ownerOf(reference: Struct): Owner[] {
  const [apiVersion, kind, name, uid] = (['apiVersion', 'kind', 'name', 'uid'] as const).map((field) =>
    reference.text(ownerReference[field]),
  );
  if (!apiVersion || !kind || !name || !uid) return [];
  return [{ group: parseApiVersion(apiVersion).group, kind, name, uid }];
}

const storedName = ({ name }: Owner, namespaced: boolean, { workspace, scope }: FlatWrite): string => {
  const context = { direction: 'write', workspace: workspace.id, scope } as const;
  return namespaced ? name : inOwnWorkspace(context).write(name, context, 'ownerReferences');
};

async function isNear({ virtualWorkspace, signal }: ViewContext, owner: Owner, write: FlatWrite): Promise<boolean> {
  const kind = kindLookup(virtualWorkspace, [write.workspace])(owner.group, owner.kind);
  const namespace = kind?.namespaced ? write.request.namespace : undefined;
  if (!kind || (kind.namespaced && namespace === undefined)) return false;
  const name = storedName(owner, kind.namespaced, write);
  if (!isPathSegment(name)) return false;
  const { group, version, resource } = kind;
  try {
    const { uid } = await write.workspace.lookUp({ group, version, resource, namespace, name }, 'get', signal);
    return uid === owner.uid;
  } catch (error) {
    // The owner's API may be down, or closed to the gateway, while the dependent's works.
    if (hasCode(error, 429, 503)) return false;
    throw error;
  }
}

/** A workspace that does not answer in time is passed over, so that it cannot block the writes of all others. */
async function isElsewhere(context: ViewContext, owner: Owner, write: FlatWrite): Promise<boolean> {
  const { virtualWorkspace, services, signal } = context;
  const kind = kindLookup(virtualWorkspace, virtualWorkspace.members())(owner.group, owner.kind);
  if (!kind) return false;
  const fields = [{ field: 'metadata.name', equal: true, value: storedName(owner, kind.namespaced, write) }];
  const matches = ({ workspace, object }: Item): boolean =>
    workspace !== write.workspace.id && metaText(object, 'uid') === owner.uid;
  const search = (home: boolean): Promise<boolean> =>
    new Lifetime(signal).endAfter(services.clock, searchMs).run((searching) =>
      seesAny(
        context,
        { kind, fields, matches, coverage: { home, members: !home }, skipUnavailable: true },
        searching,
      ).catch((error: unknown) => {
        signal.throwIfAborted();
        if (searching.aborted || hasCode(error, 400, 405, 410, 429, 503)) return false;
        throw error;
      }),
    );
  return (write.workspace.id !== write.scope.home && (await search(true))) || search(false);
}
