import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../../lib/kube/status.ts';
import type { Client } from '../client.ts';

/** Each scripted object has this once. */
const marker = Buffer.from('"uid":"');

function countMarkers(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(marker); at >= 0; at = bytes.indexOf(marker, at + marker.length)) count++;
  return count;
}

/** Reads one unpaged list of scripted objects and holds none of it. Throws unless it has `expected` items. */
export async function readList(client: Client, path: string, expected: number): Promise<void> {
  const overlap = marker.length - 1;
  let tail: Buffer = Buffer.alloc(0);
  let count = 0;
  for await (const chunk of (await client.open(path)) as AsyncIterable<Buffer>) {
    count += countMarkers(Buffer.concat([tail, chunk.subarray(0, overlap)])) + countMarkers(chunk);
    tail = Buffer.concat([tail, chunk.subarray(-overlap)]).subarray(-overlap);
  }
  if (count !== expected) throw new Error(`The list of ${path} has ${count} items, not ${expected}.`);
  if (!String(tail).trimEnd().endsWith('}')) throw new Error(`The list of ${path} broke off.`);
}

/** Like `readList`, but asks again for two minutes while the gateway answers 503, as it does until it knows its members. */
export async function readListWhenReady(client: Client, path: string, expected: number): Promise<void> {
  for (const deadline = performance.now() + 120_000; ; await delay(50)) {
    try {
      return await readList(client, path, expected);
    } catch (error) {
      if (!messageOf(error).includes(' got 503') || performance.now() > deadline) throw error;
    }
  }
}
