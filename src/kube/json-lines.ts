import { JsonNode } from './json.ts';
import { skipSpace } from './json-scan.ts';

const NEWLINE = 0x0a;
/** Ten times what etcd stores by default. */
const longestLine = 16 * 2 ** 20;

/** Yields the values of a stream that has one on each line, as many at a time as have arrived. */
export async function* readLines(body: AsyncIterable<Buffer>): AsyncGenerator<JsonNode[]> {
  let pending: Buffer[] = [];
  let pendingBytes = 0;
  for await (const chunk of body) {
    const values: JsonNode[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; start = end + 1, end = chunk.indexOf(NEWLINE, start)) {
      const tail = chunk.subarray(start, end);
      const line = pending.length > 0 ? Buffer.concat([...pending, tail]) : tail;
      pending = [];
      pendingBytes = 0;
      if (skipSpace(line, 0) < line.length) values.push(JsonNode.parse(line));
    }
    if (start < chunk.length) pending.push(chunk.subarray(start));
    pendingBytes += chunk.length - start;
    if (values.length > 0) yield values;
    if (pendingBytes > longestLine) throw new RangeError('an event is larger than 16 MiB');
  }
  if (pending.length > 0) throw new SyntaxError('the stream stops in the middle of an event');
}
