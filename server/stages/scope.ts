import type { FastifyRequest } from 'fastify';
import type { Caller } from '../../auth/caller.ts';
import type { Settings } from '../../config/schema.ts';
import { forbidden } from '../../lib/kube/errors.ts';
import { changesNothing } from '../../lib/kube/resource.ts';
import { memoize } from '../../lib/memo.ts';
import { isSpelledAlike, parseAddress, type ViewName } from '../../workspaces/virtual/address.ts';
import { traitsOf } from '../../workspaces/virtual/definitions.ts';

const wildcard: ViewName = { type: 'wildcard' };

/**
 * Holds a request to its token's path and verbs. Its workspaces and shard are enforced later, where the members are known.
 * A URL that names neither a virtual workspace nor a view gets the token's, since many tools drop a server URL's path.
 */
export function scope({ context, server }: FastifyRequest): Promise<void> | void {
  const { registry, settings } = server.services;
  const { caller, address: asked, request } = context;
  const { path, readOnly } = caller.scope;
  if (path === undefined) {
    context.address = { endpoint: asked.endpoint, view: asked.view ?? wildcard };
    return;
  }
  if (readOnly && request && !changesNothing(request)) throw forbidden('the token is read-only');

  const own = parseAddress(path);
  // `kubectl ws` drops the path and then adds /clusters/<workspace>, which means the same in a subtree as at the root.
  const isImplied = asked.endpoint.type === 'root' && (!asked.view || traitsOf(own.endpoint).wholeClusters);
  const endpoint = isImplied ? own.endpoint : asked.endpoint;
  const view = asked.view ?? own.view ?? wildcard;
  const admitIf = (isWithin: boolean): void => {
    if (!isWithin) throw forbidden(`the token is confined to ${path}`);
    context.address = { endpoint, view };
    context.caller = withFullScope(caller, settings);
  };
  if (!covers(own.view, view)) return admitIf(false);
  if (isSpelledAlike(own.endpoint, endpoint)) return admitIf(true);
  return registry.isSame(own.endpoint, endpoint, context.signal).then(admitIf);
}

/**
 * Adds what a token's scope only implies: the one member that its path names, that a Pod with such a path is a copy,
 * and the settings' shard pins.
 */
export function withFullScope(given: Caller, settings: Settings): Caller {
  const caller = withWorkspaceOfPath(given);
  return caller.scope.shard ? withPinsOf(settings)(caller) : caller;
}

const withPinsOf = memoize(({ shardPins }: Settings) =>
  memoize((caller: Caller): Caller => {
    const { shard } = caller.scope;
    return { ...caller, scope: { ...caller.scope, shard: shard && { ...shard, pins: shardPins } } };
  }),
);

const withWorkspaceOfPath = memoize((caller: Caller): Caller => {
  const { view } = parseAddress(caller.scope.path ?? '/');
  if (view?.type !== 'member') return caller;
  const { rights } = caller;
  const ofPod = rights.of === 'pod' && { copy: true, homeNamespaces: [rights.namespace] };
  return { ...caller, scope: { ...caller.scope, ...ofPod, workspaces: [view.workspace] } };
});

/** A token for the wildcard also covers each member's own view, through which workspace-aware clients write. */
const covers = (own: ViewName | undefined, asked: ViewName): boolean =>
  !own || own.type === asked.type || (own.type === 'wildcard' && asked.type === 'member');
