import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  decodeString,
  INCOMPLETE,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  SPACE,
  skipSpace,
  stringEnd,
  valueEnd,
} from './json-scan.ts';

/** A member or an element. `start` and `end` take in its key and the space around it, but no comma. */
interface Child {
  key: string;
  node: JsonNode;
  /** Where it stood in the parent's bytes. Missing for one that was added. */
  place?: { start: number; valueStart: number; valueEnd: number; end: number };
}

/**
 * A JSON value that is read and edited in its own bytes. Only the containers that are looked into are scanned, and
 * all that is not edited is written back as it came, so 64-bit integers, key order and `1.0` survive.
 *
 * The bytes must be valid JSON without duplicate keys: an API server's output, or a body that passed `checkJson`.
 * Reading the wrong type gives `undefined` or nothing, never an error.
 */
export class JsonNode {
  #bytes: Buffer;
  #start: number;
  #end: number;
  #parent: JsonNode | undefined;
  #children: Child[] | undefined;
  #edited = false;

  private constructor(bytes: Buffer, start: number, end: number, parent?: JsonNode) {
    this.#bytes = bytes;
    this.#start = start;
    this.#end = end;
    this.#parent = parent;
  }

  static parse(bytes: Buffer): JsonNode {
    let end = bytes.length;
    while (end > 0 && (bytes[end - 1] as number) <= SPACE) end--;
    return new JsonNode(bytes, skipSpace(bytes, 0), end);
  }

  static of(value: unknown): JsonNode {
    return JsonNode.parse(Buffer.from(JSON.stringify(value)));
  }

  get isObject(): boolean {
    return this.#bytes[this.#start] === OPEN_OBJECT;
  }

  get isArray(): boolean {
    return this.#bytes[this.#start] === OPEN_ARRAY;
  }

  /** The string that this is. */
  text(): string | undefined {
    return this.#bytes[this.#start] === QUOTE ? decodeString(this.#bytes, this.#start, this.#end) : undefined;
  }

  /** The plain value, with large integers rounded. */
  value(): unknown {
    return JSON.parse(this.bytes().toString());
  }

  get(key: string): JsonNode | undefined {
    if (!this.isObject) return undefined;
    for (const child of this.#scan()) if (child.key === key) return child.node;
    return undefined;
  }

  entries(): [string, JsonNode][] {
    return this.isObject ? this.#scan().map(({ key, node }) => [key, node]) : [];
  }

  items(): JsonNode[] {
    return this.isArray ? this.#scan().map(({ node }) => node) : [];
  }

  /** Becomes `value`: a plain value, or another node. */
  replace(value: unknown): void {
    const bytes = value instanceof JsonNode ? value.bytes() : Buffer.from(JSON.stringify(value));
    this.#bytes = bytes;
    this.#start = 0;
    this.#end = bytes.length;
    this.#children = undefined;
    this.#edited = false;
    if (this.#parent) this.#parent.#touch();
  }

  /** Replaces or appends a member of this object, and returns it. */
  set(key: string, value: unknown): JsonNode {
    if (!this.isObject) this.replace({});
    const node = this.get(key) ?? this.#append(key);
    node.replace(value);
    return node;
  }

  /** The object under `key`, made if it is missing or null. */
  ensure(key: string): JsonNode {
    const node = this.get(key);
    return node?.isObject ? node : this.set(key, {});
  }

  /** Appends an element to this array. */
  push(value: unknown): void {
    if (!this.isArray) this.replace([]);
    this.#append('').replace(value);
  }

  /** Removes a member by its key, or an element. */
  remove(which: string | JsonNode): void {
    const node = typeof which === 'string' ? this.get(which) : which;
    if (!node) return;
    this.#children = this.#scan().filter((child) => child.node !== node);
    this.#touch();
  }

  bytes(): Buffer {
    if (!this.#edited) return this.#bytes.subarray(this.#start, this.#end);
    const output = new Splice();
    this.#write(output);
    return output.join();
  }

  #touch(): void {
    if (this.#edited) return;
    this.#edited = true;
    if (this.#parent) this.#parent.#touch();
  }

  #append(key: string): JsonNode {
    const node = new JsonNode(this.#bytes, 0, 0, this);
    this.#scan().push({ key, node });
    return node;
  }

  #scan(): Child[] {
    if (this.#children) return this.#children;
    const bytes = this.#bytes;
    const keyed = this.isObject;
    const children: Child[] = [];
    for (let start = this.#start + 1; start < this.#end; ) {
      let valueStart = skipSpace(bytes, start);
      if (bytes[valueStart] === CLOSE_OBJECT || bytes[valueStart] === CLOSE_ARRAY) break;
      let key = '';
      if (keyed) {
        const keyEnd = whole(stringEnd(bytes, valueStart));
        key = decodeString(bytes, valueStart, keyEnd);
        valueStart = skipSpace(bytes, skipSpace(bytes, keyEnd) + 1);
      }
      const after = whole(valueEnd(bytes, valueStart));
      const end = skipSpace(bytes, after);
      const node = new JsonNode(bytes, valueStart, after, this);
      children.push({ key, node, place: { start, valueStart, valueEnd: after, end } });
      start = end + 1;
    }
    this.#children = children;
    return children;
  }

  #write(output: Splice): void {
    const bytes = this.#bytes;
    if (!this.#edited) return output.add(bytes, this.#start, this.#end);
    output.add(bytes, this.#start, this.#start + 1);
    let first = true;
    for (const { key, node, place } of this.#scan()) {
      if (place) {
        output.add(bytes, first ? place.start : place.start - 1, place.valueStart);
        node.#write(output);
        output.add(bytes, place.valueEnd, place.end);
      } else {
        if (!first) output.add(comma, 0, 1);
        const label = Buffer.from(this.isObject ? `${JSON.stringify(key)}:` : '');
        output.add(label, 0, label.length);
        node.#write(output);
      }
      first = false;
    }
    output.add(bytes, this.#end - 1, this.#end);
  }
}

const comma = Buffer.of(COMMA);

function whole(end: number): number {
  if (end === INCOMPLETE) throw new SyntaxError('the JSON stops in the middle of a value');
  return end;
}

/** Ranges of bytes to be joined. Neighbours fuse, so an edit costs a few copies however many members there are. */
class Splice {
  readonly #ranges: { bytes: Buffer; start: number; end: number }[] = [];
  #length = 0;

  add(bytes: Buffer, start: number, end: number): void {
    if (start === end) return;
    const last = this.#ranges.at(-1);
    if (last?.bytes === bytes && last.end === start) last.end = end;
    else this.#ranges.push({ bytes, start, end });
    this.#length += end - start;
  }

  join(): Buffer {
    const joined = Buffer.allocUnsafe(this.#length);
    let at = 0;
    for (const { bytes, start, end } of this.#ranges) at += bytes.copy(joined, at, start, end);
    return joined;
  }
}
