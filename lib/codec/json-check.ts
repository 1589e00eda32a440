import { badBody, tooLarge } from '../kube/errors.ts';
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  decodeString,
  INCOMPLETE,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  skipSpace,
  stringEnd,
} from './json-scan.ts';
import { messageOf } from '../kube/status.ts';

/**
 * Refuses a client's JSON unless it is valid, within the limits and free of duplicate keys.
 * Parsers disagree on duplicates, so one could show the gateway another object than the API server stores.
 */
export function checkJson(bytes: Buffer, maxDepth: number, maxValues = Number.POSITIVE_INFINITY): void {
  try {
    checkShape(bytes, maxDepth, maxValues);
    JSON.parse(bytes.toString());
  } catch (error) {
    throw error instanceof SyntaxError ? badBody(`it is not JSON (${messageOf(error)})`) : error;
  }
}

function checkShape(bytes: Buffer, maxDepth: number, maxValues: number): void {
  const open: (Set<string> | undefined)[] = [];
  let values = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if ((byte === COMMA || byte === OPEN_OBJECT || byte === OPEN_ARRAY) && ++values > maxValues)
      throw tooLarge('The number of values in the body', maxValues, 'maxBodyBytes');
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      if (open.push(undefined) > maxDepth) throw tooLarge("The body's nesting", maxDepth, 'maxDepth');
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) open.pop();
    else if (byte === QUOTE) {
      const end = stringEnd(bytes, at);
      if (end === INCOMPLETE) return;
      if (bytes[skipSpace(bytes, end)] === COLON && open.length > 0) {
        const key = decodeString(bytes, at, end);
        const keys = (open[open.length - 1] ??= new Set());
        if (keys.has(key)) throw badBody(`the key ${JSON.stringify(key.slice(0, 100))} is given twice`);
        keys.add(key);
      }
      at = end - 1;
    }
  }
}
