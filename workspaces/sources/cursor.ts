/**
 * Cursors and continue tokens: where a client is in many sources, as text that any replica can resume.
 *
 *     cursor = format(1) checksum(39) { key(11) { length(2) number }... }...
 *
 * A length above 50 says that another number of the same source follows. The checksum is keyed, because a made-up
 * position would show the names of objects from a time when they were not granted. A source's own continue token is
 * encrypted, because it names the object at which its page ended, which may not be granted either.
 */
import { createCipheriv, createHmac, timingSafeEqual } from 'node:crypto';
import { isObjectVersion } from '../../lib/kube/resource.ts';
import { keyDigits, type Position, type Positions } from './source.ts';

/** Where the next page of a list starts. */
export interface PageStart {
  positions: Positions;
  /** The index in `positions` of the source to read next. */
  index: number;
  /** That source's own continue token, if some of it has been sent. */
  continue?: string;
}

/** Reading gives `undefined` for anything that was not written for the same virtual workspace and resource. */
export interface Cursors {
  /** An object's resource version is a cursor too. */
  hasPlainVersions?: true;
  write(positions: Positions): string;
  read(text: string): Positions | undefined;
  writePage(start: PageStart): string;
  readPage(text: string): PageStart | undefined;
}

const format = '1';
const checksumDigits = 39;
const continuesFlag = 50;

/** `subject` names the virtual workspace and the resource. */
export function createCursors(secret: string, subject: string): Cursors {
  const mac = (purpose: string, payload: string): Buffer =>
    createHmac('sha256', secret).update(`${purpose}\n${subject}\n${payload}`).digest();
  /** Encrypts and decrypts alike. */
  const cipher = (nonce: Buffer, bytes: Buffer): Buffer =>
    createCipheriv('aes-256-ctr', mac('key', ''), nonce).update(bytes);
  const sign = (purpose: string, payload: string): string => {
    return (
      format +
      BigInt(`0x${mac(purpose, payload).toString('hex', 0, 16)}`)
        .toString()
        .padStart(checksumDigits, '0') +
      payload
    );
  };
  const verify = (purpose: string, text: string): string | undefined => {
    const payload = text.slice(format.length + checksumDigits);
    const [given, expected] = [Buffer.from(text), Buffer.from(sign(purpose, payload))];
    return given.length === expected.length && timingSafeEqual(given, expected) ? payload : undefined;
  };
  let last = { payload: '', cursor: '' };
  return {
    // Watches that keep up with the same sources all ask for the same cursor, one after the other.
    write(positions) {
      const payload = encode(positions);
      if (!last.cursor || payload !== last.payload) last = { payload, cursor: sign('cursor', payload) };
      return last.cursor;
    },
    read(text) {
      const payload = verify('cursor', text);
      return payload === undefined ? undefined : decode(payload);
    },
    writePage({ positions, index, continue: token = '' }) {
      const nonce = mac('nonce', token).subarray(0, 16);
      const hidden = Buffer.concat([nonce, cipher(nonce, Buffer.from(token))]).toString('base64url');
      return sign('hidden page', `${encode(positions)}.${index}.${hidden}`);
    },
    readPage(text) {
      const hidden = verify('hidden page', text);
      // Format 1 also has tokens that show the source's own.
      const [positions, index, token = ''] = (hidden ?? verify('page', text))?.split('.') ?? [];
      if (positions === undefined) return undefined;
      const bytes = Buffer.from(token, 'base64url');
      const own = hidden ? cipher(bytes.subarray(0, 16), bytes.subarray(16)) : bytes;
      return { positions: decode(positions), index: Number(index), continue: own.toString() || undefined };
    },
  };
}

/**
 * For a route that can only ever mean one source. A position that is just a resource version is written as that
 * version, and a plain version is accepted as a cursor.
 */
export const withPlainVersions = (cursors: Cursors, key: string): Cursors => new PlainVersions(cursors, key);

class PlainVersions implements Cursors {
  readonly hasPlainVersions = true;
  readonly #cursors: Cursors;
  readonly #key: string;

  constructor(cursors: Cursors, key: string) {
    this.#cursors = cursors;
    this.#key = key;
  }

  write(positions: Positions): string {
    const position = positions.get(this.#key);
    return position?.length === 1 ? position[0] : this.#cursors.write(positions);
  }

  read(text: string): Positions | undefined {
    return isObjectVersion(text) ? new Map([[this.#key, [text]]]) : this.#cursors.read(text);
  }

  writePage(start: PageStart): string {
    return this.#cursors.writePage(start);
  }

  readPage(text: string): PageStart | undefined {
    return this.#cursors.readPage(text);
  }
}

function encode(positions: Positions): string {
  let text = '';
  for (const [key, position] of positions) {
    text += key;
    for (let index = 0; index < position.length; index++) {
      const number = position[index] as string;
      text += String(number.length + (index < position.length - 1 ? continuesFlag : 0)).padStart(2, '0') + number;
    }
  }
  return text;
}

function decode(text: string): Positions {
  const positions = new Map<string, Position>();
  let at = 0;
  const take = (digits: number): string => {
    at += digits;
    return text.slice(at - digits, at);
  };
  const numbers = (): Position => {
    const length = Number(take(2));
    return length > continuesFlag ? [take(length - continuesFlag), ...numbers()] : [take(length)];
  };
  while (at < text.length) positions.set(take(keyDigits), numbers());
  return positions;
}
