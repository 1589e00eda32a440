/** The members of the root for a token that names its workspaces. They may lie anywhere in a kcp. */
import type { Caller } from '../../auth/caller.ts';
import { sleep } from '../../lib/async/clock.ts';
import { fanOut } from '../../lib/async/fan-out.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { memoize } from '../../lib/memo.ts';
import { askReadyz, readyzTimeoutMs } from '../../upstream/readyz.ts';
import { everything } from '../grants/grant.ts';
import { emptyMembership, type Member, type Membership, type Workspace } from '../membership.ts';
import type { KcpBackend } from './backend.ts';

type Found = Workspace | 'missing' | 'unknown';

/** How often an open watch looks for workspaces that have been made, or made again. */
const lookUpMs = 5000;

const withoutPath = memoize((workspace: Workspace): Workspace => ({ ...workspace, path: undefined }));

/** Follows them until `signal` aborts. One that is missing, or closed to the caller, is left out with a warning. */
export async function followNamed(
  kcp: KcpBackend,
  names: readonly string[],
  caller: Caller,
  signal: AbortSignal,
): Promise<Live<Membership>> {
  async function lookUp(name: string): Promise<Found> {
    try {
      const workspace = await kcp.findWorkspace(name, signal);
      if (!workspace) return (await isAbsenceCertain(name)) ? 'missing' : 'unknown';
      await kcp.enterWorkspace(name, caller, signal);
      return (await hasTruePath(workspace, name)) ? workspace : withoutPath(workspace);
    } catch (error) {
      return hasCode(error, 403) ? 'missing' : 'unknown';
    }
  }

  /** A shard that is starting answers 403 too. The front-proxy gives that for `/readyz` only if it knows no such workspace. */
  async function isAbsenceCertain(name: string): Promise<boolean> {
    const result = await askReadyz(kcp.upstreamOf(name), readyzTimeoutMs, signal);
    return result.type === 'ready' || result.code === 403;
  }

  /** One that is named by its id could claim the path of another that the token names. */
  async function hasTruePath({ id, path = id }: Workspace, name: string): Promise<boolean> {
    return path === name || !names.includes(path) || (await kcp.findWorkspace(path, signal))?.id === id;
  }

  function membershipOf(found: readonly Found[]): Membership {
    const members = new Map<string, Member>();
    for (const each of found) if (typeof each === 'object') members.set(each.id, { ...each, grant: everything });
    const those = (state: Found): string[] => [...new Set(names.filter((_, index) => found[index] === state))];
    const missing = those('missing');
    return {
      ...emptyMembership,
      members,
      unsynced: those('unknown').map((name) => ({ upstream: kcp.upstreamOf(name), pending: false })),
      warning:
        missing.length > 0
          ? `The token names workspaces that do not exist or may not be entered: ${missing.join(', ')}.`
          : undefined,
    };
  }

  let known = await fanOut(names, lookUp, signal);
  const membership = new LiveValue(membershipOf(known));
  async function keepLooking(): Promise<void> {
    const { clock } = kcp.servers;
    for (await sleep(clock, lookUpMs, signal); !signal.aborted; await sleep(clock, lookUpMs, signal)) {
      const answers = await fanOut(names, lookUp, signal).catch(() => known);
      // One that is no longer found stays, since its own watch tells best what has become of its objects.
      const isKept = (each: Found, last: Found): boolean =>
        each === 'unknown' || (each === 'missing' && last !== 'unknown');
      const found = known.map((last, index) =>
        isKept(answers[index] ?? last, last) ? last : (answers[index] ?? last),
      );
      if (found.some((each, index) => each !== known[index])) membership.set(membershipOf((known = found)));
    }
  }
  // What a recording holds must not depend on how long a request takes.
  if (!kcp.servers.health?.isRecorded) void keepLooking();
  return membership;
}
