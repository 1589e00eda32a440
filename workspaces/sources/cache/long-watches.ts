/**
 * Spares a large fleet the renewal of every shared watch at every heartbeat. A renewal shows that the watch is alive, that
 * the gateway still has the right to it, and that the server's storage answers and has not gone back in time. Here bookmarks
 * show the first. One review of the gateway's rules and one list show the others, for all watches of a cluster.
 */
import { z } from 'zod';
import { type Clock, Lifetime, sleep } from '../../../lib/async/clock.ts';
import { mediaTypes } from '../../../lib/kube/body.ts';
import type { GroupResource } from '../../../lib/kube/resource.ts';
import { parseAnswer, readReply } from '../../../upstream/calls.ts';
import { silenceLimitMs } from '../../../upstream/list-watch.ts';
import type { Server } from '../../../upstream/server.ts';
import { send, type Upstream } from '../../../upstream/upstream.ts';
import { type Grant, isUnlimited, rulesFor } from '../../grants/grant.ts';

/** A watch lasts a random number of heartbeats up to this, so that renewals spread out. */
const maxHeartbeats = 60;
/** After a review that did not cover all its watches, a cluster gets no long ones for this many heartbeats. */
const pausedHeartbeats = 10;
const maxReviewBytes = 2 ** 20;

/** What a long watch follows. */
export interface Watched {
  resource: GroupResource;
  /** Asks the server's storage whether it has reached the watch's version. */
  isReached(signal: AbortSignal): Promise<boolean>;
}

/**
 * One upstream watch that may last many heartbeats. Its `signal` aborts with `Lifetime.ended` when it has to be renewed
 * early, and with another error when it has gone silent.
 */
export class LongWatch extends Lifetime {
  readonly watched: Watched;
  /** How long the server is asked to keep it open. */
  readonly seconds: number;
  readonly #clock: Clock;
  readonly #silenceLimitMs: number;
  #cancelSilence: (() => void) | undefined;

  constructor(watched: Watched, clock: Clock, heartbeatMs: number, signal: AbortSignal) {
    super(signal);
    this.watched = watched;
    this.seconds = (Math.ceil(Math.random() * maxHeartbeats || 1) * heartbeatMs) / 1000;
    this.#clock = clock;
    this.#silenceLimitMs = silenceLimitMs(heartbeatMs / 1000);
    this.noteBatch();
    this.defer(() => this.#cancelSilence?.());
  }

  /** Notes that events or a bookmark have come. */
  noteBatch(): void {
    this.#cancelSilence?.();
    if (this.signal.aborted) return;
    const ms = this.#silenceLimitMs;
    this.#cancelSilence = this.#clock.after(ms, () => this.end(new Error(`its watch was silent for ${ms / 1000} s`)));
  }
}

interface Cluster {
  watches: Set<LongWatch>;
  isReviewed: boolean;
  pausedUntil: number;
}

export class LongWatches {
  readonly #clusters = new WeakMap<Server, Cluster>();
  readonly #signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** Undefined if this watch must be renewed at every heartbeat. The caller ends it. */
  open(upstream: Upstream, watched: Watched, heartbeatMs: number, signal: AbortSignal): LongWatch | undefined {
    const { server, clock } = upstream;
    if (!upstream.isPlainCluster || upstream.as) return undefined;
    const cluster = this.#clusters.get(server) ?? { watches: new Set(), isReviewed: false, pausedUntil: 0 };
    this.#clusters.set(server, cluster);
    if (clock.now() < cluster.pausedUntil) return undefined;
    const watch = new LongWatch(watched, clock, heartbeatMs, signal);
    cluster.watches.add(watch);
    if (!cluster.isReviewed) void this.#reviewWhileWatched(upstream, cluster, heartbeatMs);
    return watch.defer(() => cluster.watches.delete(watch));
  }

  async #reviewWhileWatched(upstream: Upstream, cluster: Cluster, heartbeatMs: number): Promise<void> {
    const { clock } = upstream;
    cluster.isReviewed = true;
    for (let pauseMs = heartbeatMs; ; ) {
      await sleep(clock, pauseMs, this.#signal);
      const [sample] = cluster.watches;
      if (!sample || this.#signal.aborted) break;
      const startedAt = clock.now();
      const rules = await new Lifetime(this.#signal)
        .endAfter(clock, silenceLimitMs(heartbeatMs / 1000) - heartbeatMs)
        .run((signal) => Promise.all([clusterWideRules(upstream, signal), sample.watched.isReached(signal)]))
        .then(([granted, isReached]) => (isReached ? granted : []))
        .catch((): Grant => []);
      for (const watch of cluster.watches) {
        if (allowsReading(rules, watch.watched.resource)) continue;
        cluster.pausedUntil = clock.now() + pausedHeartbeats * heartbeatMs;
        watch.end();
      }
      pauseMs = Math.min(Math.max(startedAt + heartbeatMs - clock.now(), 0), heartbeatMs);
    }
    cluster.isReviewed = false;
  }
}

const allowsReading = (rules: Grant, { group, resource }: GroupResource): boolean =>
  ['list', 'watch'].every((verb) => rulesFor(rules, { group, resource, verb }).some(isUnlimited));

const strings = z.array(z.string()).optional();
const reviewShape = z.object({
  status: z.object({
    /** An authorizer that cannot list its rules, such as a webhook, may deny what the others allow. */
    incomplete: z.literal(false),
    resourceRules: z.array(
      z.object({ verbs: strings, apiGroups: strings, resources: strings, resourceNames: strings }),
    ),
  }),
});

const reviewRequest = {
  method: 'POST',
  path: '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews',
  headers: { accept: mediaTypes.json, 'content-type': mediaTypes.json },
  // No namespace can have this name, so no RoleBinding adds to the answer.
  body: Buffer.from(
    '{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectRulesReview","spec":{"namespace":"-"}}',
  ),
  // It travels on the watches' connection, which is then checked too.
  isBulk: true,
};

/** What the gateway's credentials certainly may do in all namespaces. Throws if the server cannot tell. */
async function clusterWideRules(upstream: Upstream, signal: AbortSignal): Promise<Grant> {
  const body = await readReply(upstream.name, await send(upstream, reviewRequest, signal), maxReviewBytes);
  return reviewShape
    .parse(parseAnswer(upstream.name, body))
    .status.resourceRules.map(({ verbs = [], apiGroups = [], resources = [], resourceNames }) => ({
      verbs,
      groups: apiGroups,
      resources,
      names: resourceNames?.length ? resourceNames : undefined,
    }));
}
