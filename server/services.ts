import type { Authenticator } from '../auth/authenticator.ts';
import type { Keys } from '../auth/keys.ts';
import { confine, type Confined } from '../auth/scope.ts';
import type { Settings } from '../config/schema.ts';
import type { Clock } from '../lib/async/clock.ts';
import type { Live } from '../lib/async/live.ts';
import type { Caller } from '../lib/kube/identity.ts';
import type { Operation } from '../lib/kube/url.ts';
import type { Log } from '../lib/log.ts';
import type { FlatRules } from '../views/flat/rules.ts';
import type { MembersApi } from '../workspaces/members-api/members-api.ts';
import type { Registry } from '../workspaces/registry.ts';
import type { Address } from '../workspaces/virtual/address.ts';
import type { Activity } from './console/activity.ts';
import type { Metrics } from './metrics.ts';
import type { OpenStreams } from './open-streams.ts';
import type { Traffic } from './traffic/rules.ts';

/** What a gateway is made of, and what its requests share. */
export interface Services {
  settings: Settings;
  authenticator: Authenticator;
  registry: Registry;
  openStreams: OpenStreams;
  flatRules: FlatRules;
  membersApi: MembersApi;
  traffic: Traffic;
  metrics: Metrics;
  activity: Activity;
  keys: Live<Keys>;
  clock: Clock;
  log: Log;
  /** Aborts when the gateway begins to stop. */
  stopping: AbortSignal;
}

/** Holds a request to its token, and gives a shard's token the pins from the settings. */
export async function scoped(
  { registry, settings }: Services,
  given: Caller,
  url: { address: Address; operation: Operation },
  signal: AbortSignal,
): Promise<Confined> {
  const confined = await confine(given, url.address, url.operation, (a, b) => registry.isSame(a, b, signal));
  const { caller } = confined;
  const shard = caller.scope.shard && { ...caller.scope.shard, pins: settings.shardPins };
  return shard ? { ...confined, caller: { ...caller, scope: { ...caller.scope, shard } } } : confined;
}
