import { badBody, tooLarge } from './errors.ts';
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  decodeString,
  INCOMPLETE,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  skipSpace,
  stringEnd,
} from './json-scan.ts';
import { messageOf } from './status.ts';

const COLON = 0x3a;

/**
 * Refuses a client's JSON unless it is valid, at most `maxDepth` deep and free of duplicate keys.
 * Parsers disagree on duplicates, so one could show the gateway another object than the API server stores.
 */
export function checkJson(bytes: Buffer, maxDepth: number): void {
  try {
    checkShape(bytes, maxDepth);
    JSON.parse(bytes.toString());
  } catch (error) {
    throw error instanceof SyntaxError ? badBody(`it is not JSON (${messageOf(error)})`) : error;
  }
}

function checkShape(bytes: Buffer, maxDepth: number): void {
  const open: (Set<string> | undefined)[] = [];
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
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
