/** Gives each shard its own Leases in home, so that replicas which know nothing of shards elect one leader for each. */
import { randomBytes } from 'node:crypto';
import { editBody } from '../lib/kube/body.ts';
import { forbidden } from '../lib/kube/errors.ts';
import { type Item, metaText } from '../lib/kube/item.ts';
import { type ApiRequest, isLease } from '../lib/kube/resource.ts';
import { formatFieldSelector, parseFieldSelector } from '../lib/kube/selectors.ts';
import { StatusError } from '../lib/kube/status.ts';
import { metadata, objectMeta } from '../lib/kube/struct.ts';
import type { Call, View } from '../routes/request-context.ts';

export function withShardLeases({ virtualWorkspace }: Call, view: View): View {
  const { shard } = virtualWorkspace.caller.scope;
  if (!shard) return view;
  const home = virtualWorkspace.home.id;
  // Without the count, so that old and new replicas of a share exclude each other while the count changes.
  const suffix = `-shard-${shard.index}`;

  /** Hides the suffix. False for a Lease that is not this shard's. */
  const unsuffix = ({ object, row }: Item): boolean => {
    const stored = metaText(object, 'name');
    if (!stored?.endsWith(suffix)) return false;
    const name = stored.slice(0, -suffix.length);
    object.get('metadata')?.set('name', name);
    if (row) row.cells = row.cells.map((cell) => (cell === stored ? name : cell));
    return true;
  };

  return {
    coverage: view.coverage,
    async collection(given) {
      const plan = await view.collection(given);
      if (!isLease(given)) return plan;
      // A name differs between home and the members, so it is selected here.
      const terms = parseFieldSelector(plan.request.query.get('fieldSelector') ?? '');
      const names = terms.filter(({ field }) => field === 'metadata.name');
      const query = new URLSearchParams(plan.request.query);
      query.set('fieldSelector', formatFieldSelector(terms.filter((term) => !names.includes(term))));
      const outbound = (item: Item): boolean =>
        (item.workspace !== home || unsuffix(item)) &&
        names.every(({ equal, value }) => (metaText(item.object, 'name') === value) === equal) &&
        plan.outbound(item);
      return { ...plan, request: { ...plan.request, query }, outbound };
    },
    async object(given) {
      const plan = await view.object(given);
      if (!isLease(given) || plan.workspace.id !== home) return plan;
      if (given.verb === 'deletecollection')
        throw forbidden("a shard deletes its Leases one by one, since home holds the other shards' too");
      return {
        ...plan,
        request: suffixed(plan.request, suffix),
        outbound(item) {
          if (!unsuffix(item)) item.object.get('details')?.set('name', given.name);
          plan.outbound?.(item);
        },
        explain(refusal) {
          const { message, reason, details } = refusal.status;
          const name = details?.name?.endsWith(suffix) ? details.name.slice(0, -suffix.length) : details?.name;
          const hidden = new StatusError(refusal.code, message.replaceAll(`${suffix}"`, '"'), {
            reason,
            details: details && { ...details, name },
          });
          return plan.explain?.(hidden) ?? hidden;
        },
      };
    },
  };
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
