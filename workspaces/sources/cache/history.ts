import type { StoredObject } from './stored-object.ts';

/** One object's change. It has at least one of `before` and `after`, unless an unknown object was deleted. */
export interface Revision {
  before?: StoredObject;
  after?: StoredObject;
  /** What its event carries: `after`, or the deleted object. */
  object: StoredObject;
}

/** One batch of the upstream's events, or the difference that a new list showed. */
export interface Step {
  revisions: readonly Revision[];
  /** The upstream's version after it. */
  version: bigint;
  /** Marks a difference. Nothing is known of the states after this version and before `version`. */
  unknownAfter?: bigint;
}

export interface LoggedStep extends Step {
  at: number;
  bytes: number;
}

/** The log forgets its oldest steps past either limit. */
export const logLimits = { bytes: 16 * 2 ** 20, ms: 300_000 };

export const sizeOf = ({ before, object }: Revision): number => (before?.size ?? 0) + object.size;

/** A collection's objects, and a log of the steps that led to them. So it also knows their recent states. */
export class History {
  /** The upstream's version at which it has these objects. */
  version: bigint;
  readonly #objects: Map<string, StoredObject>;
  /** Sorted when a list first needs them. */
  #keys: string[] | undefined;
  readonly #log: LoggedStep[] = [];
  /** Steps are numbered from the first that was ever logged. */
  #forgottenSteps = 0;
  #oldestVersion: bigint;
  #objectBytes = 0;
  #logBytes = 0;

  /** It takes `objects` over. */
  constructor(objects: Map<string, StoredObject>, version: bigint) {
    this.#objects = objects;
    this.version = version;
    this.#oldestVersion = version;
    for (const { size } of objects.values()) this.#objectBytes += size;
  }

  get objects(): ReadonlyMap<string, StoredObject> {
    return this.#objects;
  }

  get bytes(): number {
    return this.#objectBytes + this.#logBytes;
  }

  /** The number that the next step will get. */
  get nextStep(): number {
    return this.#forgottenSteps + this.#log.length;
  }

  /** Applies a batch of events, each given as its object and whether that was deleted. */
  addEvents(events: readonly { object: StoredObject; isDeleted: boolean }[], version: bigint, now: number): void {
    const revisions = events.map(({ object, isDeleted }) =>
      this.#apply({ before: this.#objects.get(object.key), after: isDeleted ? undefined : object, object }),
    );
    this.#append({ revisions, version }, now);
  }

  addDifference(step: Required<Step>, now: number): void {
    this.#keys = undefined;
    for (const revision of step.revisions) this.#apply(revision);
    this.#append(step, now);
  }

  /** Forgets the oldest steps, until the log takes at most this share of what it does now. */
  shrinkLog(share: number): void {
    const bytes = this.#logBytes * share;
    while (this.#logBytes > bytes) this.#forgetStep();
  }

  /** The number of the first step that ends after `version`. Undefined if what followed that version is not known. */
  stepAfter(version: bigint): number | undefined {
    if (version < this.#oldestVersion) return undefined;
    const index = firstIndex(this.#log, (step) => step.version > version);
    const { unknownAfter = version } = this.#log[index] ?? {};
    return version > unknownAfter ? undefined : this.#forgottenSteps + index;
  }

  /** Undefined if that step is still to come. */
  step(number: number): LoggedStep | 'forgotten' | undefined {
    return number < this.#forgottenSteps ? 'forgotten' : this.#log[number - this.#forgottenSteps];
  }

  knowsStateAt(version: bigint): boolean {
    return version <= this.version && this.stepAfter(version) !== undefined;
  }

  /**
   * The objects at a version whose state is known, in order, from after `afterKey`. Read them without awaiting.
   * With `namespace`, most of those in other namespaces are passed over.
   */
  *objectsAt(version: bigint, afterKey: string, namespace?: string): Generator<StoredObject> {
    const earlier = this.#changedSince(version);
    const deleted = [...earlier.keys()].filter((key) => key > afterKey && !this.#objects.has(key)).sort();
    const keys = (this.#keys ??= [...this.#objects.keys()].sort());
    let [inKeys, inDeleted] = [firstIndex(keys, (key) => key > afterKey), 0];
    while (inKeys < keys.length || inDeleted < deleted.length) {
      const [present, gone] = [keys[inKeys], deleted[inDeleted]];
      const isGoneFirst = present === undefined || (gone !== undefined && gone < present);
      const key = (isGoneFirst ? deleted[inDeleted++] : keys[inKeys++]) ?? '';
      const object = earlier.has(key) ? earlier.get(key) : this.#objects.get(key);
      if (!object) continue;
      yield object;
      if (namespace === undefined || object.namespace === namespace) continue;
      const next = object.nextKeyIn(namespace);
      inKeys = Math.max(
        inKeys,
        firstIndex(keys, (each) => each >= next),
      );
    }
  }

  /** The objects that have changed since `version`, as they were then. */
  #changedSince(version: bigint): Map<string, StoredObject | undefined> {
    const earlier = new Map<string, StoredObject | undefined>();
    for (const step of this.#log.slice(firstIndex(this.#log, (each) => each.version > version))) {
      for (const { before, object } of revisionsAfter(step, version))
        if (!earlier.has(object.key)) earlier.set(object.key, before);
    }
    return earlier;
  }

  #apply(revision: Revision): Revision {
    const { before, after, object } = revision;
    this.#objectBytes += (after?.size ?? 0) - (before?.size ?? 0);
    if (after) this.#objects.set(object.key, after);
    else this.#objects.delete(object.key);
    if (this.#keys && !before !== !after) {
      const index = firstIndex(this.#keys, (key) => key >= object.key);
      if (after) this.#keys.splice(index, 0, object.key);
      else this.#keys.splice(index, 1);
    }
    return revision;
  }

  #append({ revisions, version, unknownAfter }: Step, now: number): void {
    this.version = version;
    if (revisions.length > 0 || unknownAfter !== undefined) {
      const bytes = revisions.reduce((sum, revision) => sum + sizeOf(revision), 0);
      this.#log.push({ revisions, version, unknownAfter, at: now, bytes });
      this.#logBytes += bytes;
    }
    while (this.#logBytes > logLimits.bytes || (this.#log[0]?.at ?? now) < now - logLimits.ms) this.#forgetStep();
  }

  #forgetStep(): void {
    const step = this.#log.shift();
    if (!step) return;
    this.#forgottenSteps++;
    this.#oldestVersion = step.version;
    this.#logBytes -= step.bytes;
  }
}

/** What a step changes for a reader at `version`, which may lie among its events. A difference is never split. */
export function revisionsAfter(step: Step, version: bigint): readonly Revision[] {
  const { revisions } = step;
  if (step.unknownAfter !== undefined) return step.version > version ? revisions : [];
  const isNew = ({ object }: Revision): boolean => object.version > version;
  return revisions[0] && isNew(revisions[0]) ? revisions : revisions.filter(isNew);
}

/** By binary search: `test` must be false for the elements up to some index, and true from there on. */
function firstIndex<T>(sorted: readonly T[], test: (element: T) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(sorted[middle] as T)) high = middle;
    else low = middle + 1;
  }
  return low;
}
