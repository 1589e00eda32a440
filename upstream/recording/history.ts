import { PassThrough, type Readable } from 'node:stream';
import type { Lifetime } from '../../lib/async/clock.ts';
import { isObjectVersion } from '../../lib/kube/resource.ts';
import { type Answer, at, type Exchange, isSuccess, type Moment, parseJson, textAt } from './capture.ts';
import type { Timeline } from './timeline.ts';

interface Step {
  moment: Moment;
  /** An event's own version. For an end, the version that its watch had reached. */
  version: bigint;
  line?: string;
  /** An `ERROR` event or a close. Each ends one watch, once. */
  ends: boolean;
}

export const asVersion = (text: string | null | undefined): bigint =>
  text && isObjectVersion(text) ? BigInt(text) : 0n;
export const versionOf = (object: unknown): bigint => asVersion(textAt(object, 'metadata', 'resourceVersion'));

/**
 * One collection's lists and events, whichever connections they came on. Where the gateway cuts a watch, and at which
 * version it lists again, depends on timing. So both are worked out from here, for any version.
 */
export class History {
  /** Whole lists, by version. */
  readonly #lists = new Map<bigint, Answer>();
  /** In the order of their versions. */
  readonly #steps: Step[] = [];
  readonly #used = new Set<Step>();

  constructor(exchanges: readonly Exchange[]) {
    for (const exchange of exchanges.filter(({ answer }) => isSuccess(answer))) {
      const query = new URL(exchange.question.url).searchParams;
      if (exchange.events) this.#addWatch(exchange, asVersion(query.get('resourceVersion')));
      else if (!query.get('continue')) this.#addList(exchange.answer);
    }
    this.#steps.sort((a, b) => Number(a.version - b.version) || Number(a.ends) - Number(b.ends) || a.moment - b.moment);
  }

  /** The events after a version, each when its moment has come. The stream ends with `lifetime`. */
  watch(from: bigint, timeline: Timeline, lifetime: Lifetime): Readable {
    const stream = new PassThrough().once('close', () => lifetime.end());
    let [version, index] = [from, 0];
    let cancel = (): void => {};
    const isDue = (step: Step): boolean =>
      step.ends ? step.version >= version && !this.#used.has(step) : step.version > version;
    const send = (step: Step): void => {
      if (!isDue(step)) return;
      version = step.version;
      if (step.line) stream.write(`${step.line}\n`);
      if (!step.ends) return;
      this.#used.add(step);
      lifetime.end();
    };
    const awaitNext = (): void => {
      let step = this.#steps[index++];
      while (step && !isDue(step)) step = this.#steps[index++];
      if (!step || lifetime.signal.aborted) return;
      cancel = timeline.when(step.moment, () => {
        send(step);
        awaitNext();
      });
    };
    awaitNext();
    lifetime.defer(() => cancel()).defer(() => stream.destroyed || stream.end());
    return stream;
  }

  /** The last whole list up to a version, with the events since. */
  listAt(version: bigint): Answer | undefined {
    const [start, answer] =
      [...this.#lists].sort(([a], [b]) => Number(a - b)).findLast(([listed]) => listed <= version) ?? [];
    const list = parseJson(answer?.body);
    const items = at(list, 'items');
    if (!answer || start === undefined || !Array.isArray(items)) return undefined;

    const uidOf = (object: unknown): unknown => at(object, 'metadata', 'uid');
    const objects = new Map(items.map((item: unknown) => [uidOf(item), item]));
    for (const { line } of this.#steps.filter((step) => step.version > start && step.version <= version)) {
      const event = parseJson(line);
      const [type, object] = [at(event, 'type'), at(event, 'object')];
      if (type === 'DELETED') objects.delete(uidOf(object));
      else if (type === 'ADDED' || type === 'MODIFIED') objects.set(uidOf(object), object);
    }
    const metadata = { resourceVersion: String(version) };
    return { ...answer, body: JSON.stringify({ ...(list as object), metadata, items: [...objects.values()] }) };
  }

  #addList(answer: Answer): void {
    const list = parseJson(answer.body);
    if (!textAt(list, 'metadata', 'continue')) this.#lists.set(versionOf(list), answer);
  }

  #addWatch({ events = [] }: Exchange, from: bigint): void {
    let version = from;
    for (const { moment, line } of events) {
      const event = parseJson(line);
      const ends = line === undefined || at(event, 'type') === 'ERROR';
      if (!ends) version = versionOf(at(event, 'object'));
      this.#steps.push({ moment, version, line, ends });
      if (ends) return;
    }
  }
}
