interface Range {
  bytes: Buffer;
  start: number;
  end: number;
}

/**
 * Builds a buffer from texts and byte ranges. Adjacent ranges are merged, so that an edited JSON value costs a few
 * copies however many members it has.
 */
export class Splice {
  readonly #pieces: (Range | string)[] = [];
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
      this.#pieces.push(this.#range);
    }
  }

  addText(text: string): void {
    this.#range = undefined;
    this.#text += text;
  }

  join(): Buffer {
    this.#endText();
    const joined = Buffer.allocUnsafe(this.#length);
    let at = 0;
    for (const piece of this.#pieces)
      at += typeof piece === 'string' ? joined.write(piece, at) : piece.bytes.copy(joined, at, piece.start, piece.end);
    return joined;
  }

  #endText(): void {
    if (this.#text === '') return;
    this.#length += Buffer.byteLength(this.#text);
    this.#pieces.push(this.#text);
    this.#text = '';
  }
}
