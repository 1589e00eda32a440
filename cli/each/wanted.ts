/** Follows, through a gateway, which members of a virtual workspace should have a copy. It knows nothing of how copies run. */
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { Lifetime, sleep } from '../../lib/async/clock.ts';
import { combine, derive, forEachKey, type Live, LiveValue } from '../../lib/async/live.ts';
import { backoff } from '../../lib/async/retry.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { pathOf, type WorkspaceId } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { getJson } from '../../upstream/calls.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import { inform, informAs, metadataAccept } from '../../upstream/informer.ts';
import { eachPage, pageParameters } from '../../upstream/list-watch.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { memberKind, type MemberObject } from '../../workspaces/members-api/member-kind.ts';
import { kindNamed } from './resource-name.ts';

export interface WantedMember {
  id: WorkspaceId;
  path?: string;
}

export interface WantedOptions {
  /** Resources, named as for kubectl. With any, a member is wanted only while it has an object of one of them. */
  when?: readonly string[];
  /** Members that have a copy already. Each stays wanted until it is certain that it is not. */
  running?: readonly WantedMember[];
  /** Each new failure to follow is logged here. */
  log?: Log;
  signal: AbortSignal;
}

/** The gateway takes a second to refuse a workspace that has left, so many are asked about at once. */
const concurrentChecks = 64;
/**
 * How long the gateway may take for an answer. It asks every member first, and a request that was given up would only
 * start that anew.
 */
export const gatewayTimeoutSeconds = 300;
/** How long a discovery that fails is asked for again. */
const discoveryPatienceMs = 60_000;
/** Readiness plays no part here, and the gateway would ask every member's server for it every 2 s. */
const withoutProbes = { probe: 'false' };

/**
 * The wanted members, longest wanted first, until `signal` aborts. The value is undefined until the first lists are in.
 * `gateway.basePath` is the virtual workspace without a view, and its token must cover the wildcard, to get, list and watch.
 * Rejects if the virtual workspace cannot be read at the start, or does not serve a resource of `when`.
 *
 * The gateway's lists can leave out a member that is down. So one that goes missing stays wanted until its
 * own view confirms that it has left or has no objects.
 */
export async function followWanted(
  gateway: Upstream,
  { when = [], running = [], log, signal }: WantedOptions,
): Promise<Live<readonly WantedMember[] | undefined>> {
  await getJson(gateway, pathOf(memberKind, new URLSearchParams({ ...withoutProbes, limit: '1' })), signal);
  const kinds = await kindsNamed(gateway, when, signal);
  const members = inform<MemberObject>(gateway, memberKind, {
    isGateway: true,
    parameters: withoutProbes,
    log,
    signal,
  });
  const holders = kinds.map((kind) => followHolders(gateway, kind, log, signal));
  const listed = combine([members, ...holders], () =>
    holders.every(({ value }) => value)
      ? members.value.objects
          ?.filter(({ status }) => status.conditions[0].reason !== 'LeftOut')
          .map(({ spec: { id, path } }): WantedMember => ({ id, path }))
          .filter(({ id }) => kinds.length === 0 || holders.some(({ value }) => value?.has(id)))
      : undefined,
  );

  const known = new Map(running.map((member) => [member.id, member]));
  const wanted = new LiveValue<readonly WantedMember[] | undefined>(undefined);
  const missing = new LiveValue<readonly WorkspaceId[]>([]);
  const update = (): void => {
    if (!listed.value) return;
    const ids = new Set(listed.value.map(({ id }) => id));
    for (const member of listed.value) known.set(member.id, member);
    missing.set([...known.keys()].filter((id) => !ids.has(id)));
    const now = [...known.values()];
    if (!isDeepStrictEqual(now, wanted.value)) wanted.set(now);
  };

  const checks = pLimit(concurrentChecks);
  const confirm = async (id: WorkspaceId, whileMissing: AbortSignal): Promise<void> => {
    const member = { ...gateway, basePath: `${gateway.basePath}/clusters/${id}` };
    for (let tries = 0; !whileMissing.aborted; await sleep(gateway.clock, backoff(tries++), whileMissing)) {
      const isGone = await checks(() => isCertainlyUnwanted(member, kinds, whileMissing));
      if (isGone && !whileMissing.aborted && known.delete(id)) update();
    }
  };
  forEachKey(missing, (id, whileMissing) => void confirm(id, whileMissing), signal);
  new Lifetime(signal).defer(listed.subscribe(update));
  update();
  return wanted;
}

async function kindsNamed(gateway: Upstream, names: readonly string[], signal: AbortSignal): Promise<Kind[]> {
  if (names.length === 0) return [];
  const { clock } = gateway;
  const deadline = clock.now() + discoveryPatienceMs;
  for (let tries = 0; ; await sleep(clock, backoff(tries++), signal)) {
    // A cache that has failed once would not wait for a slow answer.
    const served = await new DiscoveryCache(gateway).all(0);
    const { kinds, failure } = (await served.late) ?? served;
    if (!failure || kinds.length > 0) return [...new Set(names.map((name) => kindNamed(kinds, name)))];
    if (signal.aborted || clock.now() >= deadline) throw failure;
  }
}

const workspaceOf = ({ metadata }: KubeObject): WorkspaceId => metadata.annotations?.[clusterAnnotation] ?? '';

/** How many objects of a kind each workspace has, by one merged watch. One that waits for its finalizers is still listed. */
function followHolders(
  gateway: Upstream,
  kind: Kind,
  log: Log | undefined,
  signal: AbortSignal,
): Live<ReadonlyMap<WorkspaceId, number> | undefined> {
  const state = informAs<KubeObject, Map<WorkspaceId, number>>(
    gateway,
    kind,
    { isGateway: true, metadataOnly: true, parameters: { skipUnavailable: 'true' }, log, signal },
    {
      // A cluster that was restored from another's backup has the same UIDs.
      trim(object) {
        const workspace = workspaceOf(object);
        const uid = `${workspace}/${object.metadata.uid}`;
        return { metadata: { name: '', uid, annotations: { [clusterAnnotation]: workspace } } };
      },
      collect(_store, revisions, counts = new Map()) {
        for (const { before, after } of revisions) {
          const object = after ?? before;
          if (!object) continue;
          const count = (counts.get(workspaceOf(object)) ?? 0) + (after ? 1 : 0) - (before ? 1 : 0);
          if (count > 0) counts.set(workspaceOf(object), count);
          else counts.delete(workspaceOf(object));
        }
        return counts;
      },
    },
  );
  return derive(state, ({ objects }) => objects);
}

/** A gateway answers 403 and 404 only when it is certain. Any other failure leaves the question open. */
async function isCertainlyUnwanted(member: Upstream, kinds: readonly Kind[], signal: AbortSignal): Promise<boolean> {
  const checks = kinds.length > 0 ? kinds.map((kind) => hasNone(member, kind, signal)) : [isRefused(member, signal)];
  const results = await Promise.all(checks.map((check) => check.catch((error: unknown) => hasCode(error, 403, 404))));
  return results.every(Boolean);
}

const isRefused = (member: Upstream, signal: AbortSignal): Promise<boolean> =>
  getJson(member, '/api', signal).then(() => false);

async function hasNone(member: Upstream, kind: Kind, signal: AbortSignal): Promise<boolean> {
  const read = async (token: string | undefined): Promise<{ isEmpty: boolean; continue?: string }> => {
    const path = pathOf(kind, new URLSearchParams(pageParameters(100, token)));
    const list = await getJson<{ items: unknown[]; metadata: { continue?: string } }>(
      member,
      path,
      signal,
      metadataAccept('list'),
    );
    return { isEmpty: list.items.length === 0, continue: list.metadata.continue };
  };
  for await (const { isEmpty } of eachPage(read)) if (!isEmpty) return false;
  return true;
}
