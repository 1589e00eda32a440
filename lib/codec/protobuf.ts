import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { badBody } from '../kube/errors.ts';
import { messageOf } from '../kube/status.ts';
import type { Field, Struct } from '../kube/struct.ts';

interface WireField {
  number: number;
  /** The field as it came, tag included. Missing for one that was added. */
  raw?: Uint8Array;
  /** Only length-delimited fields have one. */
  content?: Uint8Array;
  /** The content, once it has been opened as a message. */
  message?: ProtoMessage;
}

/** More than the smallest entries that fill a ConfigMap. A body of empty fields would take seconds to open. */
const maxFields = 250_000;
const magic = Buffer.from('k8s\0');
const envelopeRaw: Field = ['raw', 2];
/** On the wire, a map is a list of messages with these two fields. */
export const entryKey: Field = ['key', 1];
export const entryValue: Field = ['value', 2];

/** Opens the object in a Kubernetes protobuf envelope for editing. */
export function openEnvelope(body: Buffer): { object: ProtoMessage; bytes(): Buffer } {
  if (!body.subarray(0, magic.length).equals(magic)) throw badBody('it lacks the prefix of Kubernetes protobuf');
  const envelope = new ProtoMessage(body.subarray(magic.length));
  // The object is a bytes field, of which Go keeps only the last. Merged here, it would be checked as something else.
  if (envelope.children(envelopeRaw).length > 1) throw badBody('its envelope holds more than one object');
  return { object: envelope.ensure(envelopeRaw), bytes: () => Buffer.concat([magic, envelope.bytes()]) };
}

/**
 * A protobuf message of unknown schema. Fields that are not edited keep their bytes and their order.
 * A singular field that is given twice reads as in Go: the last string wins, and messages merge.
 */
export class ProtoMessage implements Struct {
  #fields: WireField[] = [];

  constructor(bytes: Uint8Array = new Uint8Array()) {
    const reader = new BinaryReader(bytes);
    try {
      while (reader.pos < reader.len) {
        if (this.#fields.length === maxFields) throw new Error(`a message has over ${maxFields} fields`);
        const start = reader.pos;
        const [number, type] = reader.tag();
        if (type === WireType.StartGroup || type === WireType.EndGroup) throw new Error('it has a group');
        const content = type === WireType.LengthDelimited ? reader.bytes() : void reader.skip(type);
        this.#fields.push({ number, content, raw: bytes.subarray(start, reader.pos) });
      }
    } catch (error) {
      throw badBody(`it is not protobuf (${messageOf(error)})`);
    }
  }

  text(field: Field): string | undefined {
    return this.texts(field).at(-1);
  }

  /** The elements of a list of strings. */
  texts(field: Field): string[] {
    return this.#all(field).map(({ content = [] }) => Buffer.from(content).toString());
  }

  setText(field: Field, value: string): void {
    this.setTexts(field, [value]);
  }

  setTexts(field: Field, values: readonly string[]): void {
    const [, number] = field;
    this.#replace(
      field,
      values.map((value) => ({ number, content: Buffer.from(value) })),
    );
  }

  child(field: Field): ProtoMessage | undefined {
    const parts = this.children(field);
    if (parts.length < 2) return parts[0];
    const message = new ProtoMessage(Buffer.concat(parts.map((part) => part.bytes())));
    this.#replace(field, [{ number: field[1], message }]);
    return message;
  }

  ensure(field: Field): ProtoMessage {
    return this.child(field) ?? this.#append(field);
  }

  children(field: Field): ProtoMessage[] {
    return this.#all(field).map((wire) => (wire.message ??= new ProtoMessage(wire.content)));
  }

  entries(field: Field): Record<string, string> {
    const map = Object.create(null) as Record<string, string>;
    for (const entry of this.children(field)) map[entry.text(entryKey) ?? ''] = entry.text(entryValue) ?? '';
    return map;
  }

  setEntry(field: Field, key: string, value: string | undefined): void {
    const matches = this.children(field).filter((entry) => entry.text(entryKey) === key);
    if (value === undefined) {
      const gone = new Set<ProtoMessage | undefined>(matches);
      this.#fields = this.#fields.filter(({ message }) => !gone.has(message));
      return;
    }
    for (const entry of matches.length > 0 ? matches : [this.#append(field)]) {
      entry.setText(entryKey, key);
      entry.setText(entryValue, value);
    }
  }

  mapEntries(field: Field, edit: (value: string, key: string) => string): void {
    for (const entry of this.children(field))
      entry.mapTexts(entryValue, (value) => edit(value, entry.text(entryKey) ?? ''));
  }

  mapTexts(field: Field, edit: (value: string) => string): void {
    const values = this.texts(field);
    const edited = values.map((value) => edit(value));
    if (edited.some((value, index) => value !== values[index])) this.setTexts(field, edited);
  }

  bytes(): Uint8Array {
    const writer = new BinaryWriter();
    for (const { number, raw, content = new Uint8Array(), message } of this.#fields) {
      if (raw && !message) writer.raw(raw);
      else writer.tag(number, WireType.LengthDelimited).bytes(message?.bytes() ?? content);
    }
    return writer.finish();
  }

  #all([, number]: Field): WireField[] {
    return this.#fields.filter((wire) => wire.number === number && (wire.content || wire.message));
  }

  #append([, number]: Field): ProtoMessage {
    const message = new ProtoMessage();
    this.#fields.push({ number, message });
    return message;
  }

  /** Puts `wires` where the field first stood, or at the end. */
  #replace([, number]: Field, wires: WireField[]): void {
    const first = this.#fields.findIndex((wire) => wire.number === number);
    const others = this.#fields.filter((wire) => wire.number !== number);
    const at = first < 0 ? others.length : first;
    this.#fields = [...others.slice(0, at), ...wires, ...others.slice(at)];
  }
}
