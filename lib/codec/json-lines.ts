import type { Readable } from 'node:stream';
import { JsonNode } from './json.ts';
import { parseAnswerJson } from './json-answer.ts';
import { skipSpace } from './json-scan.ts';

const NEWLINE = 0x0a;
/** Ten times what etcd stores by default. */
const maxLineBytes = 16 * 2 ** 20;
/** All values of a batch are in memory at once, so the garbage collector's work grows with its size. */
const maxBatchBytes = 128 * 1024;

/**
 * Yields the values of a stream that has one on each line, as many at a time as have arrived. Each array is emptied
 * when the next is asked for, or thousands of quiet watches would each keep their last events in memory.
 */
export async function* readLines(body: Readable): AsyncGenerator<JsonNode[]> {
  const lines = new Lines();
  let wake = (): void => {};
  const onStreamEvent = (): void => wake();
  // Not the stream's own iterator, which takes more memory than all of this.
  body.on('readable', onStreamEvent).on('end', onStreamEvent).on('error', onStreamEvent).on('close', onStreamEvent);
  try {
    while (!body.readableEnded) {
      if (body.destroyed) throw body.errored ?? new Error('the stream was closed');
      const values = lines.readFrom(body);
      if (values) {
        for (const [index, value] of values.entries()) if (!(value instanceof JsonNode)) values[index] = await value;
        if (values.length > 0) yield values as JsonNode[];
        values.length = 0;
        if (lines.pendingBytes > maxLineBytes) throw new RangeError('an event is larger than 16 MiB');
      } else await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    body.destroy();
  }
  if (lines.pendingBytes > 0) throw new SyntaxError('the stream stops in the middle of an event');
}

type Parsed = JsonNode | Promise<JsonNode>;

class Lines {
  pendingBytes = 0;
  readonly #pending: Buffer[] = [];

  /** The values that the stream's next bytes complete. Nothing, if it has no bytes now. */
  readFrom(body: Readable): Parsed[] | undefined {
    const chunk = body.read(body.readableLength > maxBatchBytes ? maxBatchBytes : undefined) as Buffer | null;
    if (!chunk) return undefined;
    const values: Parsed[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; start = end + 1, end = chunk.indexOf(NEWLINE, start)) {
      const tail = chunk.subarray(start, end);
      const line = this.pendingBytes > 0 ? Buffer.concat([...this.#pending.splice(0), tail]) : tail;
      this.pendingBytes = 0;
      if (skipSpace(line, 0) < line.length) values.push(parseAnswerJson(line));
    }
    if (start < chunk.length) this.#pending.push(chunk.subarray(start));
    this.pendingBytes += chunk.length - start;
    return values;
  }
}
