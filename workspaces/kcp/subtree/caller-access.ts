import pLimit from 'p-limit';
import { aborted, Lifetime, sleep } from '../../../lib/async/clock.ts';
import { concurrencyPerServer } from '../../../lib/async/fan-out.ts';
import { type Live, LiveValue } from '../../../lib/async/live.ts';
import { pathOf, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { hasCode, isInactive } from '../../../lib/kube/status.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import { getJson } from '../../../upstream/calls.ts';
import { isDenial } from '../../../upstream/denial.ts';
import type { Delegation } from '../../../upstream/upstream.ts';
import { emptyMembership, type UnsyncedServer, type Workspace } from '../../membership.ts';
import type { KcpBackend } from '../backend.ts';
import { workspaces } from './directory.ts';
import { indexed, type Subtree, unsyncedPartOf } from './follow.ts';
import { isComingOrGoing, type SubtreeMember } from './tree.ts';

/** `content`: the caller may enter the workspace. `all`: it may also get its Workspace object in the parent. */
type Access = 'none' | 'content' | 'all';

interface Check {
  /** Missing until kcp has answered. */
  access?: Access;
  askedAt: number;
  /** When the workspace joined, if that was after the caller's first request. */
  joinedAt: number;
  asking?: Promise<void>;
}

const tickMs = 1000;
/** A denial is asked about again for a list after this long: rights are often given just before they are used. */
const denialMs = 500;
/** In a large subtree, answers are kept for this long for each member, so that one caller costs kcp a bounded rate. */
const msPerMember = 20;

/**
 * A subtree as one caller may know it: only the workspaces that kcp lets that caller enter. This decides what Members,
 * discovery and messages show. It grants nothing, since every request for content is made as the caller.
 */
export class CallerAccess {
  readonly subtree: LiveValue<Subtree>;
  readonly #kcp: KcpBackend;
  readonly #whole: Live<Subtree>;
  readonly #as: Delegation;
  readonly #signal: AbortSignal;
  readonly #unsyncedWhile: (state: { pending: boolean }) => UnsyncedServer[];
  readonly #checks = new Map<WorkspaceId, Check>();
  /** The members about which kcp has not answered yet. */
  readonly #unanswered = new Map<WorkspaceId, 'pending' | 'failed'>();
  readonly #slots = pLimit(concurrencyPerServer);
  #known: SharedMap<SubtreeMember> = SharedMap.empty;
  /** Until the whole subtree has been read, a member that appears is not a new workspace. */
  #hasSynced = false;

  constructor(kcp: KcpBackend, home: Workspace, whole: Live<Subtree>, as: Delegation, signal: AbortSignal) {
    this.#kcp = kcp;
    this.#whole = whole;
    this.#as = as;
    this.#signal = signal;
    this.#unsyncedWhile = unsyncedPartOf(home);
    this.subtree = new LiveValue<Subtree>({ ...emptyMembership, byId: SharedMap.empty });
    new Lifetime(signal).defer(whole.subscribe(() => this.#follow()));
    this.#follow();
    void this.#keepChecking();
  }

  /** Asks again about the workspaces that denied the caller. It waits no longer than for one request. */
  async recheckDenials(signal: AbortSignal): Promise<void> {
    const { clock, front } = this.#kcp.servers;
    const before = clock.now() - Math.max(denialMs, this.#checks.size * msPerMember);
    const due = [...this.#checks].filter(([, { access, askedAt }]) => access === 'none' && askedAt <= before);
    const asked = Promise.all(due.map(([id, check]) => this.#queue(id, check)));
    await new Lifetime(signal)
      .endAfter(clock, front.timeoutMs)
      .run((waiting) => Promise.race([asked, aborted(waiting)]));
  }

  /** Waits for the first answer about a workspace, if that is under way. */
  async untilAsked(id: WorkspaceId): Promise<void> {
    const check = this.#checks.get(id);
    if (!check?.access) await check?.asking;
  }

  /** Asks about one workspace at once, by its id or path. */
  recheck(name: string): void {
    const { members } = this.#whole.value;
    const id = (members.get(name) ?? members.withPath?.(name))?.id ?? '';
    const check = this.#checks.get(id);
    if (check) void this.#ask(id, check);
  }

  #follow(): void {
    const { byId, unsynced } = this.#whole.value;
    const changed = byId.differences(this.#known);
    this.#known = byId;
    // Home comes first, since every request waits for it.
    for (const id of changed.toSorted((a, b) => (byId.get(a)?.depth ?? 0) - (byId.get(b)?.depth ?? 0))) {
      if (!byId.get(id)) {
        this.#checks.delete(id);
        this.#unanswered.delete(id);
      } else if (!this.#checks.has(id)) {
        const check = { askedAt: 0, joinedAt: this.#hasSynced ? this.#kcp.servers.clock.now() : 0 };
        this.#checks.set(id, check);
        this.#unanswered.set(id, 'pending');
        void this.#queue(id, check);
      }
    }
    this.#hasSynced ||= !unsynced.some(({ pending }) => pending);
    this.#publish(changed);
  }

  /** A new workspace gets its RBAC a moment after it appears, so it is asked about often at first, and then less and less. */
  async #keepChecking(): Promise<void> {
    const { clock } = this.#kcp.servers;
    for (await sleep(clock, tickMs, this.#signal); !this.#signal.aborted; await sleep(clock, tickMs, this.#signal)) {
      const longestMs = Math.max(this.#kcp.settings.recheckSeconds * 1000, this.#checks.size * msPerMember);
      for (const [id, check] of this.#checks) {
        const { access, askedAt, joinedAt } = check;
        const pauseMs =
          access === undefined
            ? this.#unanswered.size * msPerMember
            : access === 'all'
              ? longestMs
              : askedAt - joinedAt;
        if (clock.now() - askedAt >= Math.min(pauseMs, longestMs)) void this.#queue(id, check);
      }
    }
  }

  #queue(id: WorkspaceId, check: Check): Promise<void> {
    check.asking ??= this.#slots(() => this.#ask(id, check)).finally(() => (check.asking = undefined));
    return check.asking;
  }

  /** If kcp cannot answer, its last answer stays. */
  async #ask(id: WorkspaceId, check: Check): Promise<void> {
    const member = this.#known.get(id);
    if (!member || this.#signal.aborted) return;
    const askedAt = (check.askedAt = this.#kcp.servers.clock.now());
    const access = await this.#accessTo(member).catch((error: unknown) =>
      // Otherwise any tenant could fail the lists of callers who have no right in its workspace.
      isInactive(error) && !check.access ? 'none' : undefined,
    );
    if (this.#checks.get(id) !== check || check.askedAt !== askedAt || this.#signal.aborted) return;
    if (check.access && check.access === (access ?? check.access)) return;
    check.access = access;
    if (access || (member.link && isComingOrGoing(member.link))) this.#unanswered.delete(id);
    else this.#unanswered.set(id, 'failed');
    this.#publish([id]);
  }

  async #accessTo({ id, link }: SubtreeMember): Promise<Access> {
    const mayGet = (workspace: string, path: string): Promise<boolean> =>
      getJson({ ...this.#kcp.upstreamOf(workspace), as: this.#as, health: undefined }, path, this.#signal).then(
        () => true,
        (error: unknown) =>
          hasCode(error, 401, 404) || isDenial({ as: this.#as }, error) ? false : Promise.reject(error),
      );
    if (!(await mayGet(id, '/api'))) return 'none';
    const object = link && mayGet(link.parent, pathOf({ ...workspaces, name: link.child.name })).catch(() => false);
    return (await object) ? 'all' : 'content';
  }

  #publish(changed: readonly WorkspaceId[]): void {
    const whole = this.#whole.value;
    const last = this.subtree.value;
    const byId = last.byId.with(changed.map((id) => [id, this.#shown(id)]));
    const pending = whole.unsynced.some((each) => each.pending) || this.#hasPending();
    const unsynced = whole.unsynced.length + this.#unanswered.size > 0 ? this.#unsyncedWhile({ pending }) : [];
    const isSame =
      byId === last.byId &&
      unsynced[0]?.pending === last.unsynced[0]?.pending &&
      whole.refusal === last.refusal &&
      whole.warning === last.warning;
    if (isSame) return;
    const members = indexed(byId, (path) => this.#whole.value.members.withPath?.(path)?.id);
    this.subtree.set({ ...whole, byId, members, unsynced, leftOut: [] });
  }

  #hasPending(): boolean {
    for (const state of this.#unanswered.values()) if (state === 'pending') return true;
    return false;
  }

  /** The token's selector still goes by all of the labels: the gateway's operator chose it. */
  #shown(id: WorkspaceId): SubtreeMember | undefined {
    const member = this.#known.get(id);
    const access = this.#checks.get(id)?.access;
    if (!member || !access || access === 'none') return undefined;
    // Inherited labels are those of a Workspace that the caller may not be allowed to get.
    if (access === 'all') return { ...member, labels: { ...member.labels, all: member.labels.own } };
    const labels = { ...member.labels, all: this.#kcp.labelsOf(member).all };
    return { ...member, labels, type: undefined, phase: undefined };
  }
}
