interface Range {
  bytes: Buffer;
  start: number;
  end: number;
}

/** A text that is mostly one buffer's. Each two numbers are the start and the end of a range in that, and a string is itself. */
export type Pieces = readonly (number | string)[];

/** What an element of `Pieces` takes in memory beside its text, at most. */
const pieceBytes = 32;

/**
 * Builds a buffer from texts and byte ranges. Adjacent ranges are merged, so that an edited JSON value costs a few
 * copies however many members it has.
 */
export class Splice {
  readonly #parts: (Range | string)[] = [];
  #range: Range | undefined;
  #text = '';
  #length = 0;

  add(bytes: Buffer, start: number, end: number): void {
    if (start === end) return;
    this.#length += end - start;
    if (this.#range?.bytes === bytes && this.#range.end === start) this.#range.end = end;
    else {
      this.#endText();
      this.#range = { bytes, start, end };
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

  /** What was added, in terms of one buffer. Undefined if that would take more than `maxBytes` of memory. */
  piecesOf(bytes: Buffer, maxBytes: number): Pieces | undefined {
    this.#endText();
    const pieces: (number | string)[] = [];
    let textBytes = this.#length;
    for (const part of this.#parts) {
      if (typeof part === 'string') pieces.push(part);
      else if (part.bytes !== bytes) pieces.push(part.bytes.toString('utf8', part.start, part.end));
      else {
        pieces.push(part.start, part.end);
        textBytes -= part.end - part.start;
      }
    }
    // A copy, since an array that was pushed to has room to spare.
    return textBytes + pieces.length * pieceBytes <= maxBytes ? pieces.slice() : undefined;
  }

  /** With `allocate`, the result need not be a part of Node's pool. */
  join(allocate: (size: number) => Buffer = (size) => Buffer.allocUnsafe(size)): Buffer {
    this.#endText();
    const joined = allocate(this.#length);
    let at = 0;
    for (const part of this.#parts)
      at += typeof part === 'string' ? joined.write(part, at) : part.bytes.copy(joined, at, part.start, part.end);
    return joined;
  }

  #endText(): void {
    if (this.#text === '') return;
    this.#length += Buffer.byteLength(this.#text);
    this.#parts.push(this.#text);
    this.#text = '';
  }
}
