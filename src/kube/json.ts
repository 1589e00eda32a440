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
import { decodeString, OPEN_ARRAY, OPEN_OBJECT, QUOTE, skipSpace } from './json-scan.ts';
import { Splice } from './splice.ts';

/** JSON in parts: nodes, and the text between them. */
export type JsonParts = readonly (JsonNode | string)[];

const emptyObject = indexJson(Buffer.from('{}'));
const emptyString = indexJson(Buffer.from('""'));

/**
 * A JSON value that is read and edited in its own bytes. All that is not edited is written back as it came, so 64-bit
 * integers, key order and `1.0` survive. Reading the wrong type gives `undefined` or nothing, never an error.
 */
export class JsonNode {
  #index: JsonIndex;
  #entry: number;
  /** A string that it was replaced with, which stays text until it is written. */
  #text: string | undefined;
  readonly #parent: JsonNode | undefined;
  /** The entry that it had in its parent's index. One that was added has its key here. */
  readonly #place: number | string;
  #children: JsonNode[] | undefined;
  #edited = false;

  private constructor(index: JsonIndex, entry: number, parent?: JsonNode, place: number | string = entry) {
    this.#index = index;
    this.#entry = entry;
    this.#parent = parent;
    this.#place = place;
  }

  /** Throws unless the bytes are valid JSON without duplicate keys. A fleet's tenant runs its own server. */
  static parse(bytes: Buffer): JsonNode {
    return new JsonNode(indexJson(bytes), 0);
  }

  static of(value: unknown): JsonNode {
    return JsonNode.parse(Buffer.from(JSON.stringify(value)));
  }

  /** Copies each byte once, however many parts and edits there are. */
  static join(parts: JsonParts): Buffer {
    const output = new Splice();
    for (const part of parts) {
      if (typeof part === 'string') output.addText(part);
      else part.#write(output);
    }
    return output.join();
  }

  get isObject(): boolean {
    return this.#index.bytes[this.#field(START)] === OPEN_OBJECT;
  }

  get isArray(): boolean {
    return this.#index.bytes[this.#field(START)] === OPEN_ARRAY;
  }

  /** The string that this is. */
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
    for (const child of this.#open()) {
      const place = child.#place;
      if (
        typeof place === 'string'
          ? place === key
          : this.#field(KEY_HASH, place) === hash && hasKey(this.#index, place, key)
      )
        return child;
    }
    return undefined;
  }

  entries(): [string, JsonNode][] {
    const keyAt = (place: number | string): string => (typeof place === 'string' ? place : keyOf(this.#index, place));
    return this.isObject ? this.#open().map((child) => [keyAt(child.#place), child]) : [];
  }

  items(): JsonNode[] {
    return this.isArray ? [...this.#open()] : [];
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
    this.#children = this.#open().filter((child) => child !== node);
    this.#touch();
  }

  bytes(): Buffer {
    if (this.#edited || this.#text !== undefined) return JsonNode.join([this]);
    return this.#index.bytes.subarray(this.#field(START), this.#field(END));
  }

  #field(field: number, entry = this.#entry): number {
    return this.#index.entries[entry + field] as number;
  }

  #become(index: JsonIndex, text?: string): void {
    this.#index = index;
    this.#entry = 0;
    this.#text = text;
    this.#children = undefined;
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
    const node = new JsonNode(emptyString, 0, this, key);
    this.#open().push(node);
    return node;
  }

  #open(): JsonNode[] {
    if (this.#children) return this.#children;
    const children: JsonNode[] = [];
    for (let entry = this.#entry + ENTRY, last = this.#field(NEXT); entry < last; entry = this.#field(NEXT, entry))
      children.push(new JsonNode(this.#index, entry, this));
    this.#children = children;
    return children;
  }

  #write(output: Splice): void {
    const { bytes } = this.#index;
    const [start, end] = [this.#field(START), this.#field(END)];
    if (this.#text !== undefined) return output.addText(JSON.stringify(this.#text));
    if (!this.#edited) return output.add(bytes, start, end);
    output.add(bytes, start, start + 1);
    let commas = 0;
    for (const child of this.#open()) {
      const place = child.#place;
      if (typeof place === 'string') {
        output.addText((commas ? ',' : '') + (this.isObject ? `${JSON.stringify(place)}:` : ''));
        child.#write(output);
      } else {
        const after = this.#field(END, place);
        output.add(bytes, this.#field(LEAD, place) - commas, this.#field(START, place));
        child.#write(output);
        output.add(bytes, after, skipSpace(bytes, after));
      }
      commas = 1;
    }
    output.add(bytes, end - 1, end);
  }
}
