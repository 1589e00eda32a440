import { afterTurns } from '../async/turns.ts';
import { JsonNode, type ReadonlyJson } from './json.ts';
import { type Pieces, Splice } from './splice.ts';

/** A watch that keeps up may need this many turns of the event loop to send what it had, and come back for more. */
const indexedTurns = 4;

function spliceOf(json: ReadonlyJson): Splice {
  const output = new Splice();
  json.writeTo(output);
  return output;
}

/**
 * JSON in the form that takes least memory: its bytes, or the pieces of an edited version of them. Writing it only copies
 * those. Reading it makes an index, which all readers share for a moment.
 */
export class PackedJson implements ReadonlyJson {
  /** Those that got their index in this turn. */
  static readonly #indexed: PackedJson[] = [];

  readonly #bytes: Buffer;
  readonly #pieces: Pieces | undefined;
  #node: ReadonlyJson | undefined;

  private constructor(bytes: Buffer, pieces?: Pieces) {
    this.#bytes = bytes;
    this.#pieces = pieces;
  }

  /** A copy. If it is `readSoon`, the given JSON stands in for its first index. */
  static of(json: ReadonlyJson, readSoon: boolean): PackedJson {
    // Memory of its own. A slice would keep alive the whole page, or the whole block of Node's pool.
    const packed = new PackedJson(spliceOf(json).join((size) => Buffer.allocUnsafeSlow(size)));
    if (readSoon) packed.#keep(json);
    return packed;
  }

  /** Packs a `copy()` of this that was just edited, on the same bytes. Undefined if that would add more than `maxBytes`. */
  packEdits(edited: JsonNode, maxBytes: number): PackedJson | undefined {
    const pieces = this.#pieces ? undefined : spliceOf(edited).piecesOf(spliceOf(this.#read()), maxBytes);
    if (!pieces) return undefined;
    // The next reader will probably take the result. An index that lives on costs the garbage collector more than a new one.
    this.#node = undefined;
    return new PackedJson(this.#bytes, pieces);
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

  #read(): ReadonlyJson {
    return this.#node ?? this.#keep(JsonNode.parse(this.bytes()));
  }

  #keep(node: ReadonlyJson): ReadonlyJson {
    if (PackedJson.#indexed.push(this) === 1) setImmediate(PackedJson.#dropIndexesSoon);
    return (this.#node = node);
  }

  static #dropIndexesSoon(this: void): void {
    const indexed = PackedJson.#indexed.splice(0);
    afterTurns(indexedTurns - 1, () => {
      for (const packed of indexed) packed.#node = undefined;
    });
  }
}
