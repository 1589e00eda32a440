/** Parses an upstream's JSON without holding the event loop, whatever the text holds. */
import { once } from 'node:events';
import { extname } from 'node:path';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { concatInSlices } from '../async/slices.ts';
import { JsonNode } from './json.ts';
import { indexJson, JsonError, type JsonIndex } from './json-index.ts';
import type { IndexJob, IndexResult } from './json-worker.ts';

const maxDepth = Number.POSITIVE_INFINITY;
/** A text within both is indexed on the main thread. A full page of real objects is. */
const inline = { maxBytes: 4 * 2 ** 20, limits: { maxDepth, maxValues: 2 ** 17 } };
/** More than the largest object that an API server accepts can hold. Real texts have far over 16 bytes a value. */
const maxValuesOf = ({ length }: Buffer): number => Math.max(2 ** 21, length / 16);

const workerFile = new URL(`json-worker${extname(import.meta.url)}`, import.meta.url);
const inTurn = pLimit(2);

/** Like `JsonNode.parse`. For the rare text that goes to another thread, it returns a promise. */
export function parseAnswerJson(bytes: Buffer): JsonNode | Promise<JsonNode> {
  try {
    if (bytes.length <= inline.maxBytes) return JsonNode.from(indexJson(bytes, inline.limits));
  } catch (error) {
    if (!(error instanceof JsonError) || error.problem.type !== 'tooManyValues') throw error;
  }
  const parsed = inTurn(indexInThread, bytes).then((index) => JsonNode.from(index));
  // A caller may fail on a later text before it awaits this one.
  parsed.catch(() => {});
  return parsed;
}

async function indexInThread(bytes: Buffer): Promise<JsonIndex> {
  const copy = await concatInSlices([bytes], bytes.length);
  const workerData: IndexJob = { bytes: copy, limits: { maxDepth, maxValues: maxValuesOf(bytes) } };
  const worker = new Worker(workerFile, { workerData, transferList: [copy.buffer] });
  const [result] = (await once(worker, 'message')) as [IndexResult];
  if ('problem' in result) throw new JsonError(result.problem);
  return { bytes, entries: result.entries };
}
