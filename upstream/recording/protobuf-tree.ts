/** Decodes a protobuf request body without its schema. */
import { isUtf8 } from 'node:buffer';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** Each field's values, by its number. */
type Message = Record<number, unknown[]>;

const envelopePrefix = 4;
const maxDepth = 50;
/** Seconds since 1970 that lie between the years 2001 and 2100. */
const plausibleSeconds = { from: 1e9, to: 4.1e9 };

/**
 * The object in a Kubernetes protobuf envelope as JSON with field numbers for keys, so that it can be redacted and
 * compared like any other body. Whether bytes are text, a message or a time is guessed from their content.
 */
export function protobufTree(envelope: Buffer): unknown {
  return messageOf(envelope.subarray(envelopePrefix), 0)?.[2]?.[0] ?? {};
}

function messageOf(bytes: Uint8Array, depth: number): Message | undefined {
  const message: Message = {};
  const reader = new BinaryReader(bytes);
  try {
    while (reader.pos < reader.len) {
      const [number, type] = reader.tag();
      if (type === WireType.LengthDelimited) (message[number] ??= []).push(valueOf(reader.bytes(), depth + 1));
      else if (type === WireType.Varint) (message[number] ??= []).push(Number(reader.int64()));
      else return undefined;
    }
    return message;
  } catch {
    return undefined;
  }
}

function valueOf(bytes: Uint8Array, depth: number): unknown {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const text = isUtf8(buffer) ? buffer.toString() : undefined;
  if (text !== undefined && !/\p{Cc}/u.test(text)) return text;
  const message = depth < maxDepth ? messageOf(bytes, depth) : undefined;
  return message ? (timeOf(message) ?? message) : (text ?? buffer.toString('base64'));
}

function timeOf({ 1: first, 2: second, ...others }: Message): string | undefined {
  const [seconds, nanos = 0] = [first?.[0], second?.[0]];
  if (typeof seconds !== 'number' || typeof nanos !== 'number' || Object.keys(others).length > 0) return undefined;
  return seconds > plausibleSeconds.from && seconds < plausibleSeconds.to
    ? new Date(seconds * 1000).toISOString()
    : undefined;
}
