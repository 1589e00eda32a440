import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import type { PlainBatch, PlainSource } from '../sources/plain-source.ts';
import type { Position } from '../sources/source.ts';

type Step = IteratorResult<PlainBatch>;

/** One upstream watch that has been accepted. */
class Stream {
  readonly #lifetime: Lifetime;
  readonly #batches: AsyncGenerator<PlainBatch>;
  #pending: Promise<Step> | undefined;
  #isDue = false;
  #wake = (): void => {};

  constructor(source: PlainSource, from: Position, signal: AbortSignal) {
    this.#lifetime = new Lifetime(signal);
    this.#batches = source.watch(from, this.#lifetime.signal);
  }

  /** Resolves once the upstream has accepted the watch. After `ms`, it is due to be replaced. */
  async open(clock: Clock, ms: number): Promise<this> {
    await this.#batches.next().catch((error: unknown) => {
      this.end();
      throw error;
    });
    const cancel = clock.after(ms, () => {
      this.#isDue = true;
      this.#wake();
    });
    this.#lifetime.defer(cancel);
    return this;
  }

  /** The next batch, or `due` once, when it is time to open a successor. */
  async next(): Promise<Step | 'due'> {
    if (!this.#isDue) {
      const pending = (this.#pending ??= this.#batches.next());
      // Not `Promise.race`: a long-lived timer's promise would hold on to every batch.
      const step = await new Promise<Step | void>((resolve, reject) => {
        this.#wake = resolve;
        pending.then(resolve, reject);
      });
      if (step) {
        this.#pending = undefined;
        return step;
      }
    }
    this.#isDue = false;
    return 'due';
  }

  end(): void {
    this.#lifetime.end();
  }
}

/**
 * A source's watch with no gap between its streams. Each is given up only once its successor has been accepted, so when
 * the upstream stops taking watches, there is still an open one to read to its end.
 */
export async function* overlapping(
  source: PlainSource,
  from: Position,
  { clock, everyMs }: { clock: Clock; everyMs: number },
  signal: AbortSignal,
): AsyncGenerator<PlainBatch> {
  let position = from;
  const open = (): Promise<Stream> => new Stream(source, position, signal).open(clock, everyMs);
  let stream = await open();
  try {
    yield { changes: [], position };
    for (let step = await stream.next(); step === 'due' || !step.done; step = await stream.next()) {
      if (step === 'due') {
        const successor = await open().catch(() => undefined);
        if (successor) stream.end();
        stream = successor ?? stream;
      } else {
        ({ position } = step.value);
        yield step.value;
      }
    }
  } finally {
    stream.end();
  }
}
