/**
 * Gives each controller shard and each endpoint slice its own Leases in home, so that replicas which know nothing of
 * either elect one leader for each.
 */
import { randomBytes } from 'node:crypto';
import { editBody } from '../lib/kube/body.ts';
import { forbidden } from '../lib/kube/errors.ts';
import { type Item, metaText } from '../lib/kube/item.ts';
import { type ApiRequest, isLease, type WorkspaceId } from '../lib/kube/resource.ts';
import { formatFieldSelector, parseFieldSelector } from '../lib/kube/selectors.ts';
import { metadata, objectMeta } from '../lib/kube/struct.ts';
import { sliceOf } from '../workspaces/virtual/address.ts';
import type { CollectionPlan, ObjectPlan, Plan, ViewContext } from './view.ts';

export function withShardLeases({ virtualWorkspace }: ViewContext, plan: Plan): Plan {
  const { shard } = virtualWorkspace.caller.scope;
  const slice = sliceOf(virtualWorkspace.endpoint);
  if (!(shard || slice) || !isLease(plan.request)) return plan;
  const home = virtualWorkspace.home.id;
  // Without the number of shards, so that old and new replicas of one shard exclude each other while it changes.
  const suffix = (slice ? `-slice-${slice.replaceAll(':', '.')}` : '') + (shard ? `-shard-${shard.index}` : '');
  if (plan.type === 'collection') return forCollection(plan, home, suffix);
  return plan.workspace.id === home ? forObject(plan, suffix) : plan;
}

function forCollection(plan: CollectionPlan, home: WorkspaceId, suffix: string): CollectionPlan {
  // Only home's names have the suffix, so no one selector fits every workspace. Names are selected here instead.
  const terms = parseFieldSelector(plan.request.query.get('fieldSelector') ?? '');
  const names = terms.filter(({ field }) => field === 'metadata.name');
  const query = new URLSearchParams(plan.request.query);
  query.set('fieldSelector', formatFieldSelector(terms.filter((term) => !names.includes(term))));
  const isSelected = ({ object }: Item): boolean =>
    names.every(({ equal, value }) => (metaText(object, 'name') === value) === equal);
  return {
    ...plan,
    request: { ...plan.request, query },
    showsAll: false,
    translateOut(stored) {
      const item = stored.workspace === home ? unsuffixed(stored, suffix) : stored;
      return item && isSelected(item) ? plan.translateOut(item) : undefined;
    },
  };
}

function forObject(plan: ObjectPlan, suffix: string): ObjectPlan {
  if (plan.request.verb === 'deletecollection')
    throw forbidden("a shard deletes its Leases one by one, since home holds the other shards' too");
  /** A delete may be answered with a Status, which has the name in its details. */
  const asStatus = (item: Item): Item => {
    const object = item.object.copy();
    object.get('details')?.set('name', plan.request.name);
    return { ...item, object };
  };
  return {
    ...plan,
    request: suffixed(plan.request, suffix),
    translateOut(stored) {
      const item = unsuffixed(stored, suffix) ?? asStatus(stored);
      return plan.translateOut?.(item) ?? item;
    },
    translateRefusal(refusal) {
      const { message, details } = refusal.status;
      const name = details?.name?.endsWith(suffix) ? details.name.slice(0, -suffix.length) : details?.name;
      const hidden = refusal.reworded({
        message: message.replaceAll(`${suffix}"`, '"'),
        details: details && { ...details, name },
      });
      return plan.translateRefusal?.(hidden) ?? hidden;
    },
  };
}

/** The Lease without the suffix, or nothing if it is not this shard's. */
function unsuffixed(item: Item, suffix: string): Item | undefined {
  const stored = metaText(item.object, 'name');
  if (!stored?.endsWith(suffix)) return undefined;
  const name = stored.slice(0, -suffix.length);
  const object = item.object.copy();
  object.get('metadata')?.set('name', name);
  const row = item.row && { ...item.row, cells: item.row.cells.map((cell) => (cell === stored ? name : cell)) };
  return { workspace: item.workspace, object, row };
}

function suffixed(request: ApiRequest, suffix: string): ApiRequest {
  const named = { ...request, name: request.name && request.name + suffix };
  if (request.verb === 'delete') return named;
  return editBody(named, ({ object }) => {
    const meta = object?.child(metadata);
    const prefix = request.verb === 'create' && meta?.text(objectMeta.generateName);
    const name = meta?.text(objectMeta.name) || (prefix && prefix + randomBytes(3).toString('hex'));
    if (name) meta?.setText(objectMeta.name, name + suffix);
  });
}
