/** The thread of `json-answer.ts`. It indexes one text and ends. */
import { parentPort, workerData } from 'node:worker_threads';
import { indexJson, JsonError, type JsonLimits, type JsonProblem } from './json-index.ts';

export interface IndexJob {
  bytes: Uint8Array;
  limits: JsonLimits;
}

export type IndexResult = { entries: Int32Array } | { problem: JsonProblem };

const { bytes, limits } = workerData as IndexJob;
try {
  const { entries } = indexJson(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), limits);
  parentPort?.postMessage({ entries } satisfies IndexResult, [entries.buffer as ArrayBuffer]);
} catch (error) {
  if (!(error instanceof JsonError)) throw error;
  parentPort?.postMessage({ problem: error.problem } satisfies IndexResult);
}
