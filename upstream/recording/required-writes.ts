/**
 * Tells the recorded writes that every replay must send from those that a race caused. A controller reads from a cache
 * that lags, so in some runs it sends a write again before it has seen the result of the first.
 */
import { contentOf, differingNames } from './body-fields.ts';
import type { ReplayEntry } from './entry.ts';
import { isChange, isTerminating, type ObjectHistories, type ObjectHistory } from './object-history.ts';
import type { Signature } from './signature.ts';

export interface WriteRoles {
  /** In the order sent. */
  required: ReplayEntry[];
  /** Repeats, conflicts and writes that changed nothing, each after an earlier write to its object. */
  raced: Set<ReplayEntry>;
}

/** The longest run of writes to one object that is recognized as the repeat of a reconcile. */
const longestRun = 8;

export const isIdempotent = ({ target }: Signature): boolean => target?.verb === 'update' || target?.verb === 'patch';

export function classifyWrites(entries: readonly ReplayEntry[], histories: ObjectHistories): WriteRoles {
  const raced = new Set<ReplayEntry>();
  const requiredByObject = new Map<ObjectHistory, ReplayEntry[]>();
  for (const write of entries) {
    const history = histories.of(write);
    if (!history) continue;
    const earlier = requiredByObject.get(history) ?? [];
    requiredByObject.set(history, earlier);
    if (!isChange(write)) {
      if (earlier.length > 0 && [404, 409].includes(write.response.code)) raced.add(write);
    } else if (addsNothing(write, earlier, history, histories)) raced.add(write);
    else {
      earlier.push(write);
      if (history.states.some(({ entry }) => !entry))
        for (const repeat of takeRepeatedRun(earlier, histories)) raced.add(repeat);
    }
  }
  return { required: entries.filter((entry) => isChange(entry) && !raced.has(entry)), raced };
}

/** Whether a successful write left the object as the `earlier` writes and others' changes had made it. */
function addsNothing(
  write: ReplayEntry,
  earlier: readonly ReplayEntry[],
  history: ObjectHistory,
  histories: ObjectHistories,
): boolean {
  const { signature } = write;
  const [before, after] = [history.before(write), history.after(write)];
  const previous = earlier.findLast((each) => each.signature.resourceUrl === signature.resourceUrl);
  if (signature.target?.verb === 'delete') return earlier.length > 0 && isTerminating(before) && isTerminating(after);
  if (!isIdempotent(signature)) return false;
  if (previous?.signature.key !== signature.key) {
    // The write that removes the last finalizer deletes the object, and its response has no new version.
    return earlier.length > 0 && before !== undefined && before.version === after?.version && !isTerminating(before);
  }
  // A repeat counts if it answered someone's change with values that are not compared, as a rotated Secret does.
  const hidesValues =
    signature.target?.resource === 'secrets' || signature.ignored.fields.size + signature.ignored.texts.size > 0;
  const isNewVersion = before !== undefined && after !== undefined && before.version < after.version;
  if (hidesValues && isNewVersion && histories.hasOutsideChange(previous.sequence, write.sequence)) return false;
  // Otherwise it counts only if it undid a change that came in between.
  const first = history.after(previous);
  if (!first || !before || !after || before.version <= first.version || before.version === after.version) return true;
  return before.deleted ? false : differingNames(contentOf(before.object), contentOf(after.object)).length === 0;
}

/**
 * If `writes` ends in the same run twice, such as Pending, Ready, Pending, Ready, and nobody else changed anything
 * meanwhile, removes the second run and returns it.
 */
function takeRepeatedRun(writes: ReplayEntry[], histories: ObjectHistories): ReplayEntry[] {
  for (let length = 2; length <= Math.min(longestRun, writes.length / 2); length++) {
    const both = writes.slice(-2 * length);
    const [from, to] = [both[0]?.sequence ?? 0, both.at(-1)?.sequence ?? 0];
    const repeats = both
      .slice(length)
      .every(({ signature }, index) => isIdempotent(signature) && signature.key === both[index]?.signature.key);
    if (repeats && !histories.hasOutsideChange(from, to)) return writes.splice(-length);
  }
  return [];
}
