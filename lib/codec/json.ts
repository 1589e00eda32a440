import {
  END,
  ENTRY,
  hashOfKey,
  hasKey,
  indexJson,
  type JsonIndex,
  KEY_HASH,
  keyOf,
  LEAD,
  NEXT,
  START,
} from './json-index.ts';
import { COMMA, decodeString, OPEN_ARRAY, OPEN_OBJECT, QUOTE, skipSpace } from './json-scan.ts';
import { Splice } from './splice.ts';

/** A `JsonNode` that may be shared, and so has no method that edits it. To change one, edit a `copy()`. */
export interface ReadonlyJson {
  readonly isObject: boolean;
  readonly isArray: boolean;
  text(): string | undefined;
  value(): unknown;
  get(key: string): ReadonlyJson | undefined;
  entries(): [string, ReadonlyJson][];
  items(): ReadonlyJson[];
  itemCount(): number;
  bytes(): Buffer;
  copy(): JsonNode;
  writeTo(output: Splice): void;
}

/** JSON in parts: nodes, and the text between them. */
export type JsonParts = readonly (ReadonlyJson | string)[];

const emptyObject = indexJson(Buffer.from('{}'));
const emptyString = indexJson(Buffer.from('""'));

/**
 * A JSON value that is read and edited in its own bytes. All that is not edited is written back as it came, so 64-bit
 * integers, key order and `1.0` survive. Reading the wrong type gives `undefined` or nothing, never an error.
 */
export class JsonNode implements ReadonlyJson {
  #index: JsonIndex;
  #entry: number;
  /** Set once the node has been replaced with a string, which is encoded only when it is written. */
  #text: string | undefined;
  readonly #parent: JsonNode | undefined;
  /** The child nodes that have been read so far, by position. One that was removed is null. */
  #children: (JsonNode | null | undefined)[] | undefined;
  #added: [key: string, node: JsonNode][] | undefined;
  #edited = false;

  private constructor(index: JsonIndex, entry: number, parent?: JsonNode) {
    this.#index = index;
    this.#entry = entry;
    this.#parent = parent;
  }

  /** Throws unless the bytes are valid JSON without duplicate keys. Even an upstream is not trusted: a tenant may run it. */
  static parse(bytes: Buffer): JsonNode {
    return new JsonNode(indexJson(bytes), 0);
  }

  static from(index: JsonIndex): JsonNode {
    return new JsonNode(index, 0);
  }

  static of(value: unknown): JsonNode {
    return JsonNode.parse(Buffer.from(JSON.stringify(value)));
  }

  /** Copies each byte once, however many parts and edits there are. */
  static join(parts: JsonParts): Buffer {
    const output = new Splice();
    for (const part of parts) {
      if (typeof part === 'string') output.addText(part);
      else part.writeTo(output);
    }
    return output.join();
  }

  get isObject(): boolean {
    return this.#index.bytes[this.#field(START)] === OPEN_OBJECT;
  }

  get isArray(): boolean {
    return this.#index.bytes[this.#field(START)] === OPEN_ARRAY;
  }

  /** The memory of the whole text's index. */
  get indexBytes(): number {
    return this.#index.entries.byteLength;
  }

  /** The value, if it is a string. */
  text(): string | undefined {
    const { bytes } = this.#index;
    const start = this.#field(START);
    return this.#text ?? (bytes[start] === QUOTE ? decodeString(bytes, start, this.#field(END)) : undefined);
  }

  /** The plain value, with large integers rounded. */
  value(): unknown {
    return JSON.parse(this.bytes().toString());
  }

  get(key: string): JsonNode | undefined {
    if (!this.isObject) return undefined;
    const hash = hashOfKey(key);
    const { entries } = this.#index;
    const last = this.#field(NEXT);
    for (
      let position = 0, entry = this.#entry + ENTRY;
      entry < last;
      position++, entry = entries[entry + NEXT] as number
    ) {
      const child =
        entries[entry + KEY_HASH] === hash && hasKey(this.#index, entry, key) && this.#child(position, entry);
      if (child) return child;
    }
    return this.#added?.find(([added]) => added === key)?.[1];
  }

  entries(): [string, JsonNode][] {
    if (!this.isObject) return [];
    return this.#map((child, entry): [string, JsonNode] => [keyOf(this.#index, entry), child]).concat(
      this.#added ?? [],
    );
  }

  items(): JsonNode[] {
    return this.isArray ? this.#map((child) => child).concat(this.#added?.map(([, node]) => node) ?? []) : [];
  }

  /** The length of `items()`, without the cost of a node for each. */
  itemCount(): number {
    if (!this.isArray) return 0;
    let count = this.#added?.length ?? 0;
    const last = this.#field(NEXT);
    for (let position = 0, entry = this.#entry + ENTRY; entry < last; position++, entry = this.#field(NEXT, entry))
      if (this.#children?.[position] !== null) count++;
    return count;
  }

  /** An editable copy. It shares the bytes and their index, so its cost does not grow with the value's size. */
  copy(): JsonNode {
    return this.#copyUnder(undefined);
  }

  /** Becomes `value`: a plain value, or another node. */
  replace(value: unknown): void {
    if (typeof value === 'string') this.#become(emptyString, value);
    else this.#become(indexJson(value instanceof JsonNode ? value.bytes() : Buffer.from(JSON.stringify(value))));
  }

  /** Replaces or appends a member of this object, and returns it. */
  set(key: string, value: unknown): JsonNode {
    const node = this.#member(key);
    node.replace(value);
    return node;
  }

  /** The object under `key`, made if it is missing or null. */
  ensure(key: string): JsonNode {
    const node = this.#member(key);
    if (!node.isObject) node.#become(emptyObject);
    return node;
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
    this.#children = this.#children?.map((child) => (child === node ? null : child));
    this.#added = this.#added?.filter(([, added]) => added !== node);
    this.#touch();
  }

  bytes(): Buffer {
    if (this.#edited || this.#text !== undefined) return JsonNode.join([this]);
    return this.#index.bytes.subarray(this.#field(START), this.#field(END));
  }

  writeTo(output: Splice): void {
    const { bytes } = this.#index;
    const start = this.#field(START);
    const end = this.#field(END);
    if (this.#text !== undefined) return output.addText(quoted(this.#text));
    if (!this.#edited) return output.add(bytes, start, end);
    // The bytes between the changed children are copied in runs, and those after the last are not even walked.
    const children = this.#children ?? [];
    let from = start;
    let entry = this.#entry + ENTRY;
    let hasMembers = false;
    for (let position = 0; position < children.length; position++, entry = this.#field(NEXT, entry)) {
      const child = children[position];
      if (child === null) {
        // It goes with the comma before it or, if nothing is left before it, with the one after.
        output.add(bytes, from, this.#field(LEAD, entry) - Number(hasMembers));
        from = skipSpace(bytes, this.#field(END, entry));
        if (!hasMembers && bytes[from] === COMMA) from++;
        continue;
      }
      hasMembers = true;
      if (!child || !child.#isChangedFrom(this)) continue;
      output.add(bytes, from, this.#field(START, entry));
      child.writeTo(output);
      from = this.#field(END, entry);
    }
    output.add(bytes, from, end - 1);
    hasMembers ||= entry < this.#field(NEXT);
    for (const [key, node] of this.#added ?? []) {
      output.addText((hasMembers ? ',' : '') + (this.isObject ? `${quoted(key)}:` : ''));
      node.writeTo(output);
      hasMembers = true;
    }
    output.add(bytes, end - 1, end);
  }

  /**
   * A quick search of the JSON text, in which escapes are not decoded. False is certain; true may come from a part that
   * has been replaced or removed.
   */
  mayMatch(pattern: RegExp): boolean {
    if (pattern.test(this.#text ?? this.#index.bytes.toString('latin1', this.#field(START), this.#field(END))))
      return true;
    if (!this.#edited) return false;
    return (
      (this.#children?.some((child) => child && child.#isChangedFrom(this) && child.mayMatch(pattern)) ?? false) ||
      (this.#added?.some(([key, node]) => pattern.test(key) || node.mayMatch(pattern)) ?? false)
    );
  }

  /** A child that has only been read need not be copied: its copy's parent finds it in the bytes again. */
  #isChangedFrom(parent: JsonNode): boolean {
    return this.#edited || this.#text !== undefined || this.#index !== parent.#index;
  }

  #copyUnder(parent: JsonNode | undefined): JsonNode {
    const copy = new JsonNode(this.#index, this.#entry, parent);
    copy.#text = this.#text;
    if (!this.#edited) return copy;
    copy.#edited = true;
    copy.#children = this.#children?.map((child) =>
      child && child.#isChangedFrom(this) ? child.#copyUnder(copy) : child && undefined,
    );
    copy.#added = this.#added?.map(([key, node]) => [key, node.#copyUnder(copy)]);
    return copy;
  }

  #field(field: number, entry = this.#entry): number {
    return this.#index.entries[entry + field] as number;
  }

  #become(index: JsonIndex, text?: string): void {
    this.#index = index;
    this.#entry = 0;
    this.#text = text;
    this.#children = undefined;
    this.#added = undefined;
    this.#edited = false;
    if (this.#parent) this.#parent.#touch();
  }

  #touch(): void {
    if (this.#edited) return;
    this.#edited = true;
    if (this.#parent) this.#parent.#touch();
  }

  #member(key: string): JsonNode {
    if (!this.isObject) this.#become(emptyObject);
    return this.get(key) ?? this.#append(key);
  }

  #append(key: string): JsonNode {
    const node = new JsonNode(emptyString, 0, this);
    if (this.#added) this.#added.push([key, node]);
    else this.#added = [[key, node]];
    return node;
  }

  #child(position: number, entry: number): JsonNode | null {
    const children = (this.#children ??= []);
    while (children.length <= position) children.push(undefined);
    if (children[position] === undefined) children[position] = new JsonNode(this.#index, entry, this);
    return children[position];
  }

  /** Maps the children that are in the bytes. */
  #map<T>(map: (child: JsonNode, entry: number) => T): T[] {
    const results: T[] = [];
    const last = this.#field(NEXT);
    for (let position = 0, entry = this.#entry + ENTRY; entry < last; position++, entry = this.#field(NEXT, entry)) {
      const child = this.#child(position, entry);
      if (child) results.push(map(child, entry));
    }
    return results;
  }
}

/** Names seldom need an escape, and `JSON.stringify` is slow to start. */
const quoted = (text: string): string => (/^[\w./:-]*$/.test(text) ? `"${text}"` : JSON.stringify(text));
