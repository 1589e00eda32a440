/** Works out every state that a capture shows of each object. */
import { clusterAnnotation } from '../../lib/kube/item.ts';
import { at, isRecord, isSuccess, parseJson, type SequenceNumber, textAt } from './capture.ts';
import { versionOf } from './collection-history.ts';
import type { ReplayEntry } from './entry.ts';
import { objectKey, type ObjectPlace, placeOf } from './target.ts';

/** An object as one response or one event showed it. */
export interface ObjectState {
  version: bigint;
  uid: string | undefined;
  deleted: boolean;
  metadata?: unknown;
  /** Missing if only a part was shown, such as its metadata or its scale. */
  object: unknown;
  sequence: SequenceNumber;
  /** The exchange whose response it was in. Missing for an event. */
  entry?: ReplayEntry;
}

export const isChange = ({ signature, response }: ReplayEntry): boolean =>
  signature.role === 'write' && isSuccess(response) && !signature.target?.query.has('dryRun');

export const isTerminating = (state: ObjectState | undefined): boolean =>
  textAt(state?.metadata, 'deletionTimestamp') !== undefined;

/** Negative if `a` is the older. A deletion may have the version of the state before it. */
export const compareStates = (a: ObjectState, b: ObjectState): number =>
  Number(a.version - b.version) || Number(a.deleted) - Number(b.deleted);

export class ObjectHistory {
  readonly place: ObjectPlace;
  /** The servers that showed it. */
  readonly origins = new Set<string>();
  /** Every recorded write to the object in the order sent, failed ones too. */
  readonly writes: ReplayEntry[] = [];
  /** Oldest first. */
  readonly states: ObjectState[] = [];

  constructor(place: ObjectPlace) {
    this.place = place;
  }

  /** The state that a successful write left. */
  after(write: ReplayEntry): ObjectState | undefined {
    return this.states.find(({ entry }) => entry === write);
  }

  /** The state that a successful write found. It has the same version as `after` if the write changed nothing. */
  before(write: ReplayEntry): ObjectState | undefined {
    const after = this.after(write);
    return this.states.findLast((state) => {
      const order = after ? compareStates(state, after) : 0;
      return order < 0 || (order === 0 && state.sequence < write.sequence);
    });
  }
}

/** The histories of all objects in a capture. */
export class ObjectHistories {
  /** For each event that reports a recorded write, that write. */
  readonly causes = new Map<SequenceNumber, ReplayEntry>();
  /** The events that report a change by someone else, to any object. */
  readonly #outsideChanges: SequenceNumber[];
  readonly #byKey = new Map<string, ObjectHistory>();
  readonly #byWrite = new Map<ReplayEntry, ObjectHistory>();

  constructor(entries: readonly ReplayEntry[]) {
    for (const write of entries.filter(({ signature }) => signature.role === 'write')) {
      const place = placeShown(write, parseJson(write.response.body), write.signature.object?.name);
      const history = place && this.#at(place);
      history?.writes.push(write);
      if (history) this.#byWrite.set(write, history);
    }
    const shown: ObjectState[] = [];
    for (const entry of entries) {
      for (const { place, state } of statesIn(entry)) {
        const history = place && this.#at(place);
        history?.states.push(state);
        history?.origins.add(new URL(entry.request.url).origin);
        shown.push(state);
      }
    }
    for (const history of this.#byKey.values()) this.#complete(history);
    this.#outsideChanges = shown
      .filter(({ entry, sequence }) => !entry && !this.causes.has(sequence))
      .map(({ sequence }) => sequence);
  }

  get all(): ObjectHistory[] {
    return [...this.#byKey.values()];
  }

  hasOutsideChange(after: SequenceNumber, before: SequenceNumber): boolean {
    return this.#outsideChanges.some((sequence) => sequence > after && sequence < before);
  }

  find(key: string | undefined): ObjectHistory | undefined {
    return key === undefined ? undefined : this.#byKey.get(key);
  }

  of(write: ReplayEntry): ObjectHistory | undefined {
    return this.#byWrite.get(write);
  }

  #at(place: ObjectPlace): ObjectHistory {
    const history = this.#byKey.get(objectKey(place)) ?? new ObjectHistory(place);
    this.#byKey.set(objectKey(place), history);
    return history;
  }

  #complete(history: ObjectHistory): void {
    const { states, writes } = history;
    const changes = writes.filter(isChange);
    states.sort((a, b) => compareStates(a, b) || Number(a.object !== undefined) - Number(b.object !== undefined));
    for (const entry of changes.filter(({ signature }) => signature.target?.verb === 'delete')) {
      if (history.after(entry)) continue;
      // The response is a Status, which has no version. The deletion follows all else that has this UID.
      const uid = textAt(parseJson(entry.response.body), 'details', 'uid');
      const last = states.findLastIndex((state) => (uid ? state.uid === uid : state.sequence < entry.sequence));
      const version = states[last]?.version ?? 0n;
      states.splice(last + 1, 0, { version, uid, deleted: true, object: undefined, sequence: entry.sequence, entry });
    }
    for (const write of changes) {
      const after = history.after(write);
      const events = states.filter((state) => !state.entry && state.sequence > write.sequence);
      for (const { sequence } of events.filter((state) => after && compareStates(state, after) === 0))
        if (!this.causes.has(sequence)) this.causes.set(sequence, write);
    }
  }
}

function* statesIn(entry: ReplayEntry): Generator<{ place: ObjectPlace | undefined; state: ObjectState }> {
  const { signature, response, events } = entry;
  const { role, target, form } = signature;
  if (!target || !isSuccess(response) || (role === 'write' && !isChange(entry))) return;
  const isWhole = !form && (!target.subresource || target.subresource === 'status');
  const shown = (object: unknown, state: Pick<ObjectState, 'deleted' | 'sequence' | 'entry'>) => ({
    place: placeShown(entry, object),
    state: {
      ...state,
      version: versionOf(object),
      uid: textAt(object, 'metadata', 'uid'),
      metadata: at(object, 'metadata'),
      object: isWhole ? object : undefined,
    },
  });

  for (const { sequence, line } of events ?? []) {
    const event = parseJson(line);
    if (isStored(at(event, 'object')))
      yield shown(at(event, 'object'), { sequence, deleted: at(event, 'type') === 'DELETED' });
  }
  if (role !== 'read' && role !== 'write') return;
  const body = parseJson(response.body);
  for (const object of (target.verb === 'list' ? itemsOf(body) : [body]).filter(isStored)) {
    const deleted = target.verb === 'delete' && !textAt(object, 'metadata', 'deletionTimestamp');
    yield shown(object, { sequence: entry.sequence, entry, deleted });
  }
}

/** False for a Status, a bookmark or a Table. */
const isStored = (object: unknown): boolean => Boolean(textAt(object, 'metadata', 'name')) && versionOf(object) > 0n;

/** A list's items with their type, which a built-in kind states only on the list. */
function itemsOf(list: unknown): unknown[] {
  const items = at(list, 'items');
  const type = { apiVersion: at(list, 'apiVersion'), kind: textAt(list, 'kind')?.replace(/List$/, '') };
  return Array.isArray(items) ? items.filter(isRecord).map((item) => ({ ...type, ...item })) : [];
}

/** Where an object in a response is. A write that failed shows none, and has only the name that it asked for. */
function placeShown({ signature }: ReplayEntry, object: unknown, asked?: string): ObjectPlace | undefined {
  const { resourceUrl, target } = signature;
  const name = asked ?? textAt(object, 'metadata', 'name');
  const namespace = target?.namespace ?? textAt(object, 'metadata', 'namespace');
  const cluster = textAt(object, 'metadata', 'annotations', clusterAnnotation);
  return target && name ? placeOf(resourceUrl, target, { cluster, namespace, name }) : undefined;
}
