import { JsonNode, type ReadonlyJson } from './json.ts';
import { type Pieces, Splice } from './splice.ts';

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
  /** No `Buffer`, which would take a hundred bytes more for each object. */
  readonly #memory: ArrayBufferLike;
  readonly #pieces: Pieces | undefined;
  #node: ReadonlyJson | undefined;

  private constructor(memory: ArrayBufferLike, pieces?: Pieces) {
    this.#memory = memory;
    this.#pieces = pieces;
  }

  /** A copy. If it is `readSoon`, the given JSON stands in for its first index. */
  static of(json: ReadonlyJson, readSoon: boolean): PackedJson {
    // Memory of its own. A slice would keep alive the whole page, or the whole block of Node's pool.
    const packed = new PackedJson(spliceOf(json).join((size) => Buffer.from(new ArrayBuffer(size))).buffer);
    if (readSoon) packed.#keep(json);
    return packed;
  }

  /** Packs a `copy()` of this that was just edited, on the same bytes. Undefined if that would add more than `maxBytes`. */
  packEdits(edited: JsonNode, maxBytes: number): PackedJson | undefined {
    const pieces = this.#pieces ? undefined : spliceOf(edited).piecesOf(spliceOf(this.#read()), maxBytes);
    if (!pieces) return undefined;
    // The next reader will probably take the result. An index that lives on costs the garbage collector more than a new one.
    this.dropIndex();
    return new PackedJson(this.#memory, pieces);
  }

  dropIndex(): void {
    this.#node = undefined;
  }

  /** The size of the bytes, without any edits. */
  get byteLength(): number {
    return this.#memory.byteLength;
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
    return this.#pieces ? JsonNode.join([this]) : Buffer.from(this.#memory);
  }

  writeTo(output: Splice): void {
    const bytes = Buffer.from(this.#memory);
    if (this.#pieces) output.addPieces(bytes, this.#pieces);
    else output.add(bytes, 0, bytes.length);
  }

  #read(): ReadonlyJson {
    return this.#node ?? this.#keep(JsonNode.parse(this.bytes()));
  }

  #keep(node: ReadonlyJson): ReadonlyJson {
    dropIndexSoon(this);
    return (this.#node = node);
  }
}

/** An index is kept for between one and two of these times, or until that much more JSON has got one. */
const indexLimits = { ms: 20, bytes: 2 ** 20 };
let [older, newer]: [PackedJson[], PackedJson[]] = [[], []];
let newerBytes = 0;
let timer: NodeJS.Timeout | undefined;

function dropIndexSoon(packed: PackedJson): void {
  if (newerBytes > indexLimits.bytes) dropOlderIndexes();
  newer.push(packed);
  newerBytes += packed.byteLength;
  timer ??= setTimeout(dropOlderIndexes, indexLimits.ms).unref();
}

function dropOlderIndexes(): void {
  for (const packed of older) packed.dropIndex();
  [older, newer, newerBytes] = [newer, [], 0];
  timer = older.length > 0 ? timer?.refresh() : undefined;
}
