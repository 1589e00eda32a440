import type { User } from '../lib/kube/user.ts';
import { memoize } from '../lib/memo.ts';
import type { TokenIdentity } from './revocation.ts';

/** With a token's name or id, what logs and traffic rules call it. */
export const tokenUserPrefix = 'wildgate:token:';

/** One of `count` replicas of a controller, counted from 0, among which the members are divided. */
export interface ControllerShard {
  index: number;
  count: number;
  /** Shard indexes that the gateway's settings fix, by a workspace's id or path. They are not stored in tokens. */
  pins?: Readonly<Record<string, number>>;
}

export const whenDownChoices = ['fail', 'stale', 'skip'] as const;
export type WhenDown = (typeof whenDownChoices)[number];

/** What a gateway token or a Pod's token is confined to. Other callers have the empty scope, and only RBAC confines them. */
export interface Scope {
  /** A virtual workspace and view, such as `/flat`. */
  path?: string;
  /** Ids or paths. */
  workspaces?: readonly string[];
  /** A label selector, which the members must match at each moment. */
  selector?: string;
  shard?: ControllerShard;
  /** `[<workspace>:]<name>` of an export's APIExportEndpointSlice. The members are those on the shards that it lists. */
  endpointSlice?: string;
  homeNamespaces?: readonly string[];
  /** In home, outside `homeNamespaces`, Events can be created and nothing more. */
  hideHomeEvents?: boolean;
  /** The token is for a copy of an operator that serves only the member in `path`. */
  copy?: boolean;
  readOnly?: boolean;
  /** What a list that asks for the newest state does about a member that is down. By default it fails. */
  whenDown?: WhenDown;
  /** The same as `whenDown: 'skip'`. */
  skipUnavailable?: boolean;
  /** On the flat view, refuses the writes whose meaning can only be guessed at. */
  strict?: boolean;
  /** A built-in flat profile, on top of the gateway's settings. */
  profile?: string;
}

/** Splits a scope's `endpointSlice`. Without a workspace, the slice is in the export's. */
export function parseSliceReference(reference: string): { workspace?: string; name: string } {
  const colon = reference.lastIndexOf(':');
  return { workspace: colon < 0 ? undefined : reference.slice(0, colon), name: reference.slice(colon + 1) };
}

export interface Caller {
  user: User;
  /**
   * `gateway`: a token that acts with the gateway's own rights. `user`: someone whom the gateway vouches for.
   * `home`: someone whom the kubeconfig's current context vouched for, by reviewing `token`. Or else one of kcp's
   * workspaces did, which knows the caller as `user`.
   * `pod`: a service account in `namespace`, whose token was made for the gateway and is valid nowhere else.
   */
  rights:
    | { of: 'gateway' }
    | { of: 'user' }
    | { of: 'home'; token: string; user?: User }
    | { of: 'pod'; namespace: string };
  scope: Scope;
  /** When open watches and tunnels end, in milliseconds since the epoch. */
  expiresAt?: number;
  /** Set for a gateway token. Revoking it ends open watches and tunnels too. */
  token?: TokenIdentity;
}

/** Tells callers apart. Tokens with different scopes may share a name, as do service accounts in different kcp workspaces. */
export const callerKey = memoize(({ user, scope }: Caller): string =>
  JSON.stringify([
    user.name,
    user.uid,
    scope.path,
    scope.workspaces,
    scope.shard?.index,
    scope.selector,
    scope.endpointSlice,
  ]),
);

/** Whether this is a token with the gateway's own rights over every workspace, from which nothing here is hidden. */
export const isOperator = ({ rights, scope }: Caller): boolean =>
  rights.of === 'gateway' && scope.path === '/' && !scope.workspaces && !scope.shard && !scope.selector;
