/** Decides which of the wanted members have a copy now. */
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import type { Live } from '../../lib/async/live.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { formatList } from '../doctor/wording.ts';
import { report } from './output.ts';
import type { WantedMember } from './wanted.ts';

export interface CopiesOptions {
  /** Runs a member's copy until `signal` aborts, and resolves when it has ended. */
  run: (member: WantedMember, signal: AbortSignal) => Promise<void>;
  max?: number;
}

/**
 * Runs copies in the order of `wanted` until `signal` aborts, and resolves when all have ended. One that is being stopped
 * still counts, so there are never more than `max`, and never two for one member.
 */
export async function runCopies(
  wanted: Live<readonly WantedMember[]>,
  { run, max = Number.POSITIVE_INFINITY }: CopiesOptions,
  signal: AbortSignal,
): Promise<void> {
  const copies = new Map<WorkspaceId, { lifetime: Lifetime; ended: Promise<void> }>();
  let waiting = new Set<WorkspaceId>();

  const start = (member: WantedMember): void => {
    const lifetime = new Lifetime(signal);
    const ended = run(member, lifetime.signal).then(() => {
      copies.delete(member.id);
      update();
    });
    copies.set(member.id, { lifetime, ended });
  };
  const update = (): void => {
    if (signal.aborted) return;
    const ids = new Set(wanted.value.map(({ id }) => id));
    for (const [id, { lifetime }] of copies) if (!ids.has(id)) lifetime.end();
    for (const member of wanted.value) if (!copies.has(member.id) && copies.size < max) start(member);

    const without = [...ids].filter((id) => !copies.has(id));
    const newly = without.filter((id) => !waiting.has(id));
    if (newly.length > 0) report(`Waiting for room under --max ${max}: ${formatList(newly)}.`);
    waiting = new Set(without);
  };

  new Lifetime(signal).defer(wanted.subscribe(update));
  update();
  await aborted(signal);
  await Promise.all(Array.from(copies.values(), ({ ended }) => ended));
}
