import { stringPool } from '../memo.ts';

/** A range of a buffer, or all the bytes of a text. */
interface Part {
  source: Buffer | string;
  start: number;
  end: number;
}

/** An edited version of a buffer. Each two numbers are the start and the end of a range in that, and a string is itself. */
export type Pieces = readonly (number | string)[];

/** What an element of `Pieces` takes in memory beside its text, at most. */
const pieceBytes = 32;

/** Many objects get the same edit, such as their namespace's flat name. */
const pooled = stringPool(1000);

/**
 * Builds a buffer from texts and byte ranges. Adjacent ranges are merged, so that an edited JSON value costs a few
 * copies however many members it has.
 */
export class Splice {
  readonly #parts: Part[] = [];
  #range: Part | undefined;
  #text = '';
  #length = 0;

  add(bytes: Buffer, start: number, end: number): void {
    if (start === end) return;
    this.#length += end - start;
    if (this.#range?.source === bytes && this.#range.end === start) this.#range.end = end;
    else {
      this.#endText();
      this.#range = { source: bytes, start, end };
      this.#parts.push(this.#range);
    }
  }

  addText(text: string): void {
    this.#range = undefined;
    this.#text += text;
  }

  addPieces(bytes: Buffer, pieces: Pieces): void {
    for (let at = 0; at < pieces.length; at++) {
      const piece = pieces[at] as number | string;
      if (typeof piece === 'string') this.addText(piece);
      else this.add(bytes, piece, pieces[++at] as number);
    }
  }

  /** With `allocate`, the result need not be a part of Node's pool. */
  join(allocate: (size: number) => Buffer = (size) => Buffer.allocUnsafe(size)): Buffer {
    this.#endText();
    const joined = allocate(this.#length);
    let at = 0;
    for (const { source, start, end } of this.#parts)
      at += typeof source === 'string' ? joined.write(source, at) : source.copy(joined, at, start, end);
    return joined;
  }

  /** The same bytes, as pieces of what `original` joins. Undefined if those would take more than `maxBytes` of memory. */
  piecesOf(original: Splice, maxBytes: number): Pieces | undefined {
    this.#endText();
    const pieces: (number | string)[] = [];
    let textBytes = 0;
    for (const part of this.#parts) {
      const { source, start, end } = part;
      const at = original.#offsetOf(part);
      // One character beyond Latin-1 makes all of a string take two bytes each.
      if (at === undefined) textBytes += 2 * (end - start);
      if (textBytes + (pieces.length + 2) * pieceBytes > maxBytes) return undefined;
      if (at === undefined)
        pieces.push(pooled(typeof source === 'string' ? source : source.toString('utf8', start, end)));
      else if (pieces.at(-1) === at) pieces[pieces.length - 1] = at + end - start;
      else pieces.push(at, at + end - start);
    }
    // A copy, since an array that was pushed to has room to spare.
    return pieces.slice();
  }

  /** Where these bytes are in the joined buffer, if one part has them all. */
  #offsetOf(wanted: Part): number | undefined {
    this.#endText();
    let at = 0;
    for (const { source, start, end } of this.#parts) {
      if (source === wanted.source && start <= wanted.start && wanted.end <= end) return at + wanted.start - start;
      at += end - start;
    }
    return undefined;
  }

  #endText(): void {
    if (this.#text === '') return;
    const end = Buffer.byteLength(this.#text);
    this.#length += end;
    this.#parts.push({ source: this.#text, start: 0, end });
    this.#text = '';
  }
}
