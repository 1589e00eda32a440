import { JsonNode, type ReadonlyJson } from './json.ts';
import { type Pieces, Splice } from './splice.ts';

/**
 * JSON in the form that takes least memory: its bytes, or the pieces of an edited version of them. Writing it only copies
 * those. Reading it makes an index, which all readers share until the event loop's next turn.
 */
export class PackedJson implements ReadonlyJson {
  static #indexed: PackedJson[] = [];

  readonly #bytes: Buffer;
  readonly #pieces: Pieces | undefined;
  #node: JsonNode | undefined;

  /** The bytes must be valid JSON. */
  constructor(bytes: Buffer, pieces?: Pieces) {
    this.#bytes = bytes;
    this.#pieces = pieces;
  }

  /** The node as it is now, on the bytes that it was parsed from. Undefined if its edits would take more than `maxBytes`. */
  static of(node: JsonNode, maxBytes: number): PackedJson | undefined {
    const output = new Splice();
    node.writeTo(output);
    const pieces = output.piecesOf(node.source, maxBytes);
    return pieces && new PackedJson(node.source, pieces);
  }

  get isObject(): boolean {
    return this.#read().isObject;
  }

  get isArray(): boolean {
    return this.#read().isArray;
  }

  text(): string | undefined {
    return this.#read().text();
  }

  value(): unknown {
    return this.#read().value();
  }

  get(key: string): ReadonlyJson | undefined {
    return this.#read().get(key);
  }

  entries(): [string, ReadonlyJson][] {
    return this.#read().entries();
  }

  items(): ReadonlyJson[] {
    return this.#read().items();
  }

  itemCount(): number {
    return this.#read().itemCount();
  }

  copy(): JsonNode {
    return this.#read().copy();
  }

  bytes(): Buffer {
    return this.#pieces ? JsonNode.join([this]) : this.#bytes;
  }

  writeTo(output: Splice): void {
    if (this.#pieces) output.addPieces(this.#bytes, this.#pieces);
    else output.add(this.#bytes, 0, this.#bytes.length);
  }

  #read(): JsonNode {
    if (this.#node) return this.#node;
    if (PackedJson.#indexed.push(this) === 1) setImmediate(PackedJson.#dropIndexes);
    return (this.#node = JsonNode.parse(this.bytes()));
  }

  static #dropIndexes(this: void): void {
    for (const packed of PackedJson.#indexed.splice(0)) packed.#node = undefined;
  }
}
