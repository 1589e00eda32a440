/** Brings the stored objects in step with the template and the members. */
import pLimit from 'p-limit';
import type { Clock } from '../../lib/async/clock.ts';
import { exponentialMs } from '../../lib/async/retry.ts';
import { nameInCopy } from '../../lib/kube/copy-names.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { render } from './render.ts';
import { type CopyStore, keyOf, type Stored } from './store.ts';
import type { Template } from './template.ts';

/** How the last attempt for a member ended. It holds for that template alone, which is missing for a removal. */
type Attempt = { template: Template | undefined } & (
  | { result: 'applied'; fingerprints: ReadonlyMap<string, string> }
  | { result: 'failed'; failures: number; retryAt: number; reason: string }
);

export interface Inputs {
  /** Missing while it cannot be read. Copies then stay as they are, but for those of members that leave. */
  template: Template | undefined;
  members: readonly WorkspaceId[];
  stored: readonly Stored[];
}

const membersAtOnce = 8;
const longestPauseMs = 60_000;

export class Reconciler {
  readonly #store: CopyStore;
  readonly #options: { max: number; clock: Clock; log: Log };
  readonly #attempts = new Map<WorkspaceId, Attempt>();
  #waiting = 0;

  constructor(store: CopyStore, options: { max: number; clock: Clock; log: Log }) {
    this.#store = store;
    this.#options = options;
  }

  /** One pass over all members. A failure stops no other member. Returns when the next retry is due, if any is. */
  async pass({ template, members, stored }: Inputs): Promise<number | undefined> {
    const byMember = new Map<WorkspaceId, Map<string, Stored>>();
    for (const each of stored) {
      if (each.member === undefined) continue;
      const objects = byMember.get(each.member) ?? new Map<string, Stored>();
      byMember.set(each.member, objects.set(keyOf(each.kindOfCopy, each.metadata.name), each));
    }
    const chosen = this.#choose(members, (member) => byMember.has(member) || this.#attempts.has(member));
    for (const member of this.#attempts.keys())
      if (!chosen.has(member) && !byMember.has(member)) this.#attempts.delete(member);

    const limit = pLimit(membersAtOnce);
    const left = [...byMember.keys()].filter((member) => !chosen.has(member));
    await limit.map(left, (member) => this.#attempt(member, undefined, byMember.get(member)));
    if (template) await limit.map(chosen, (member) => this.#attempt(member, template, byMember.get(member)));

    const due = [...left, ...(template ? chosen : [])].flatMap((member) => {
      const attempt = this.#attempts.get(member);
      return attempt?.result === 'failed' ? [attempt.retryAt] : [];
    });
    return due.length > 0 ? due.reduce((a, b) => Math.min(a, b)) : undefined;
  }

  /** Up to `max` members. One that has a copy never loses it to a newcomer. */
  #choose(members: readonly WorkspaceId[], hasCopy: (member: WorkspaceId) => boolean): Set<WorkspaceId> {
    const { max, log } = this.#options;
    const ranked = [...members.filter(hasCopy), ...members.filter((member) => !hasCopy(member))];
    const waiting = ranked.slice(max);
    if (waiting.length > 0 && waiting.length !== this.#waiting)
      log.warn({ max, waiting: waiting.length, next: waiting[0] }, 'some members get no copy: raise --max');
    this.#waiting = waiting.length;
    return new Set(ranked.slice(0, max));
  }

  /** Applies the template for the member, or without one removes its copy. Does nothing if there is no need. */
  async #attempt(
    member: WorkspaceId,
    template: Template | undefined,
    stored: ReadonlyMap<string, Stored> = new Map(),
  ): Promise<void> {
    const { clock, log } = this.#options;
    const known = this.#attempts.get(member);
    const last = known?.template === template ? known : undefined;
    if (last?.result === 'failed' && clock.now() < last.retryAt) return;
    if (last?.result === 'applied' && isInStep(stored, last.fingerprints)) return;
    try {
      const fingerprints = template ? await this.#apply(member, template, stored) : new Map<string, string>();
      for (const [key, each] of stored)
        if (!fingerprints.has(key) && !each.metadata.deletionTimestamp) await this.#store.delete(each);
      this.#attempts.set(member, { template, result: 'applied', fingerprints });
      if (last?.result !== 'applied') log.info({ workspace: member }, template ? 'applied a copy' : 'removed a copy');
    } catch (error) {
      const before = last?.result === 'failed' ? last : undefined;
      const [failures, reason] = [before?.failures ?? 0, messageOf(error)];
      const retryAt = clock.now() + exponentialMs(failures, 250, longestPauseMs);
      this.#attempts.set(member, { template, result: 'failed', failures: failures + 1, retryAt, reason });
      if (reason !== before?.reason) log.warn({ workspace: member, reason }, 'cannot write a copy');
    }
  }

  async #apply(
    member: WorkspaceId,
    template: Template,
    stored: ReadonlyMap<string, Stored>,
  ): Promise<Map<string, string>> {
    const fingerprints = new Map<string, string>();
    const addresses = new Map<string, string>();
    const copy = { template, member, namespace: this.#store.namespace, addresses };
    for (const { kind, object } of template.objects) {
      const key = keyOf(kind, nameInCopy(object.metadata.name, member));
      const { fingerprint, clusterIP } = await this.#store.apply(kind, render(object, copy), stored.get(key));
      fingerprints.set(key, fingerprint);
      if (clusterIP) addresses.set(object.metadata.name, clusterIP);
    }
    return fingerprints;
  }
}

const isInStep = (stored: ReadonlyMap<string, Stored>, applied: ReadonlyMap<string, string>): boolean =>
  [...applied].every(([key, fingerprint]) => stored.get(key)?.fingerprint === fingerprint) &&
  [...stored].every(([key, { metadata }]) => applied.has(key) || metadata.deletionTimestamp);
