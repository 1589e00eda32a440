/**
 * Validates JSON and records where each value is, in one pass and without building any value. Every request body and
 * every upstream answer that the gateway edits comes through here.
 */
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  decodeString,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  skipSpace,
  SPACE,
  stringEnd,
} from './json-scan.ts';

/** The values of a text in the order in which they begin. Each is named by the offset of its entry in `entries`. */
export interface JsonIndex {
  bytes: Buffer;
  entries: Int32Array;
}

/**
 * An entry is `ENTRY` numbers, of which these are the offsets. `LEAD` is the byte after the comma or bracket before the
 * value, so a member's key lies between it and `START`.
 */
export const LEAD = 0;
export const START = 1;
export const END = 2;
/** The entry after all that the value contains. */
export const NEXT = 3;
export const KEY_HASH = 4;
export const ENTRY = 5;

/**
 * Go's nesting limit for an object, plus room for the list or event around it. An object that an API server accepts
 * must not fail a stream that all tenants share.
 */
const maxIndexDepth = 10_016;
/** More than the largest answer holds, unless it was made to fill the gateway's memory. */
const maxIndexValues = 2 ** 24;
/** Up to this many keys, comparing each with all is faster than a set. */
const fewKeys = 16;

const scratch = new Int32Array(2 ** 19);
const poolLength = 8192;
let pool = new ArrayBuffer(poolLength * 4);
let pooled = 0;
const open = new Int32Array(maxIndexDepth);
const hashes = new Int32Array(fewKeys);
/** The bytes that stand for themselves in a string. */
const literal = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH),
);

export interface JsonLimits {
  maxDepth: number;
  /** Counted as commas and opening brackets, so an empty object or array counts twice. */
  maxValues: number;
}

/** Why a text is refused. `offset` is that of the first byte that cannot be read, or the text's length. */
export type JsonProblem =
  | { type: 'syntax'; offset: number }
  | { type: 'duplicateKey'; key: string }
  | { type: 'tooDeep' | 'tooManyValues'; limit: number };

/** The message is worded for an upstream's answer. It reaches clients that may not see that answer, so it quotes nothing. */
export class JsonError extends Error {
  readonly problem: JsonProblem;

  constructor(problem: JsonProblem) {
    super(
      problem.type === 'tooManyValues'
        ? `its answer has more than ${problem.limit} values`
        : 'its answer is not valid JSON, or gives a key twice',
    );
    this.problem = problem;
  }
}

const malformed = (offset: number): JsonError => new JsonError({ type: 'syntax', offset });
const tooManyValues = (limit: number): JsonError => new JsonError({ type: 'tooManyValues', limit });

/** Leaves only the index's own limits: `maxIndexValues` is reached before this count is. */
const noLimits: JsonLimits = { maxDepth: maxIndexDepth, maxValues: 2 * maxIndexValues };

/**
 * Throws a `JsonError` unless the bytes are valid JSON, within the limits and free of duplicate keys. Parsers disagree
 * on duplicates, so one could show the gateway another object than the API server stores.
 */
export function indexJson(bytes: Buffer, limits = noLimits): JsonIndex {
  const maxDepth = Math.min(limits.maxDepth, maxIndexDepth);
  let valuesLeft = limits.maxValues;
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let entries = scratch;
  let size = 0;
  let depth = 0;
  let inObject = false;
  for (let at = 0; ; ) {
    if (size + ENTRY > entries.length) entries = grown(entries);
    const entry = size;
    size += ENTRY;
    entries[entry + LEAD] = at;
    at = skipSpace(bytes, at);
    if (inObject) at = afterKey(bytes, words, at, entries, entry);
    entries[entry + START] = at;

    const first = byteAt(bytes, at);
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      if (--valuesLeft < 0) throw tooManyValues(limits.maxValues);
      if (depth === maxDepth) throw new JsonError({ type: 'tooDeep', limit: maxDepth });
      open[depth++] = entry;
      inObject = first === OPEN_OBJECT;
      if (byteAt(bytes, skipSpace(bytes, ++at)) !== (inObject ? CLOSE_OBJECT : CLOSE_ARRAY)) continue;
    } else {
      at = first === QUOTE ? afterString(bytes, words, at) : afterScalar(bytes, at);
      entries[entry + END] = at;
      entries[entry + NEXT] = size;
    }

    // Close containers, until a comma announces another value.
    for (;;) {
      at = skipSpace(bytes, at);
      if (depth === 0) {
        if (at < bytes.length) throw malformed(at);
        return { bytes, entries: copyOf(entries, size) };
      }
      const byte = byteAt(bytes, at++);
      if (byte === COMMA) break;
      if (byte !== (inObject ? CLOSE_OBJECT : CLOSE_ARRAY)) throw malformed(at - 1);
      const closed = open[--depth] as number;
      entries[closed + END] = at;
      entries[closed + NEXT] = size;
      if (inObject && mayRepeatKey(entries, closed)) assertDistinctKeys({ bytes, entries }, closed);
      inObject = depth > 0 && bytes[entries[(open[depth - 1] as number) + START] as number] === OPEN_OBJECT;
    }
    if (--valuesLeft < 0) throw tooManyValues(limits.maxValues);
  }
}

export function hashOfKey(key: string): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = mix(hash, key.charCodeAt(at));
  return hash;
}

export function keyOf({ bytes, entries }: JsonIndex, entry: number): string {
  const start = skipSpace(bytes, entries[entry + LEAD] as number);
  return decodeString(bytes, start, stringEnd(bytes, start));
}

/** As `keyOf(index, entry) === key`, but it seldom has to decode. */
export function hasKey(index: JsonIndex, entry: number, key: string): boolean {
  const { bytes, entries } = index;
  const start = skipSpace(bytes, entries[entry + LEAD] as number) + 1;
  let same = 0;
  while (same < key.length && isPlain(key.charCodeAt(same)) && bytes[start + same] === key.charCodeAt(same)) same++;
  return (same === key.length && bytes[start + same] === QUOTE) || keyOf(index, entry) === key;
}

const mix = (hash: number, code: number): number => (Math.imul(hash, 31) + code) | 0;

/** Whether the character is ASCII that needs no escape, so that its byte equals its character code. */
const isPlain = (code: number): boolean => code < 0x80 && literal[code] === 1;

/** Reading past the end would make V8 compile slower code for all later texts. */
const byteAt = (bytes: Buffer, at: number): number => (at < bytes.length ? (bytes[at] as number) : 0);

/** Memory of its own would cost a small index as much as making it does. So, as with buffers, several share a block. */
function copyOf(entries: Int32Array, size: number): Int32Array {
  if (size > poolLength / 4) return entries.slice(0, size);
  if (pooled + size > poolLength) [pool, pooled] = [new ArrayBuffer(poolLength * 4), 0];
  const copy = new Int32Array(pool, pooled * 4, size);
  pooled += size;
  copy.set(entries.subarray(0, size));
  return copy;
}

function grown(entries: Int32Array): Int32Array<ArrayBuffer> {
  if (entries.length >= maxIndexValues * ENTRY) throw tooManyValues(maxIndexValues);
  const larger = new Int32Array(Math.min(2 * entries.length, maxIndexValues * ENTRY));
  larger.set(entries);
  return larger;
}

/** Notes the key's hash, and gives the offset of its value. */
function afterKey(bytes: Buffer, words: DataView, start: number, entries: Int32Array, entry: number): number {
  if (byteAt(bytes, start) !== QUOTE) throw malformed(start);
  let hash = 0;
  let at = start + 1;
  for (let byte = byteAt(bytes, at); isPlain(byte); byte = byteAt(bytes, ++at)) hash = mix(hash, byte);
  if (byteAt(bytes, at++) !== QUOTE) {
    at = afterString(bytes, words, start);
    hash = hashOfKey(decodeString(bytes, start, at));
  }
  entries[entry + KEY_HASH] = hash;
  at = skipSpace(bytes, at);
  if (byteAt(bytes, at) !== COLON) throw malformed(at);
  return skipSpace(bytes, at + 1);
}

const shortEscapes = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number('"\\/bfnrt'.includes(String.fromCharCode(byte))),
);

const hexDigits = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\dA-Fa-f]/.test(String.fromCharCode(byte))));
const LETTER_U = 0x75;

function isUnicodeEscape(bytes: Buffer, backslash: number): boolean {
  for (let at = backslash + 2; at < backslash + 6; at++) if (!hexDigits[byteAt(bytes, at)]) return false;
  return bytes[backslash + 1] === LETTER_U;
}

function afterString(bytes: Buffer, words: DataView, start: number): number {
  for (let at = start + 1; ; at += 2) {
    at = afterLiterals(bytes, words, at);
    const byte = byteAt(bytes, at);
    if (byte === QUOTE) return at + 1;
    if (byte !== BACKSLASH) throw malformed(at);
    if (!shortEscapes[byteAt(bytes, at + 1)] && !isUnicodeEscape(bytes, at)) throw malformed(at + 1);
  }
}

/** Most bytes are in strings, so these are tried four at a time. Subtracting from a byte that is too small sets its top bit. */
function afterLiterals(bytes: Buffer, words: DataView, from: number): number {
  let at = from;
  for (const last = bytes.length - 4; at <= last; at += 4) {
    const four = words.getInt32(at, true);
    const borrows = ((four ^ 0x22222222) - 0x01010101) | ((four ^ 0x5c5c5c5c) - 0x01010101) | (four - 0x20202020);
    const found = borrows & ~four & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
  }
  while (literal[byteAt(bytes, at)] === 1) at++;
  return at;
}

const scalar = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$/;

function afterScalar(bytes: Buffer, start: number): number {
  let at = start;
  let text = '';
  for (let byte = byteAt(bytes, at); byte > SPACE; byte = byteAt(bytes, ++at)) {
    if (byte === COMMA || byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) break;
    if (at - start < 12) text += String.fromCharCode(byte);
  }
  if (!scalar.test(text.length === at - start ? text : bytes.toString('latin1', start, at))) throw malformed(start);
  return at;
}

function mayRepeatKey(entries: Int32Array, object: number): boolean {
  let count = 0;
  for (let at = object + ENTRY; at < (entries[object + NEXT] as number); at = entries[at + NEXT] as number) {
    if (count === fewKeys) return hasEqualHashes(entries, object);
    const hash = entries[at + KEY_HASH] as number;
    for (let earlier = 0; earlier < count; earlier++) if (hashes[earlier] === hash) return true;
    hashes[count++] = hash;
  }
  return false;
}

function membersOf(entries: Int32Array, object: number): number[] {
  const members: number[] = [];
  for (let at = object + ENTRY; at < (entries[object + NEXT] as number); at = entries[at + NEXT] as number)
    members.push(at);
  return members;
}

/**
 * Sorts instead of using a Set: V8 hashes numbers without a seed, so a tenant could choose keys that make a Set slow.
 */
function hasEqualHashes(entries: Int32Array, object: number): boolean {
  const sorted = new Int32Array(
    membersOf(entries, object).map((member) => entries[member + KEY_HASH] as number),
  ).sort();
  return sorted.some((hash, place) => place > 0 && hash === sorted[place - 1]);
}

function assertDistinctKeys(index: JsonIndex, object: number): void {
  const keys = new Set<string>();
  for (const member of membersOf(index.entries, object)) {
    const key = keyOf(index, member);
    if (keys.has(key)) throw new JsonError({ type: 'duplicateKey', key });
    keys.add(key);
  }
}
