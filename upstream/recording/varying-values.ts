/**
 * Puts a replay's own random names and ignored values into the recorded responses. Otherwise a controller would read
 * back something else than it wrote, and keep correcting it.
 */
import { JsonNode } from '../../lib/codec/json.ts';
import { applyPatch, pointerTo } from '../../lib/codec/json-patch.ts';
import { type FieldPath, fieldsOf } from './body-fields.ts';
import { at, parseJson, type RecordedRequest, textAt } from './capture.ts';
import type { ReplayEntry } from './entry.ts';
import { escapeRegExp } from './rules.ts';
import type { Signature } from './signature.ts';

interface Replacement {
  path: FieldPath;
  recorded: unknown;
  sent: unknown;
}

export class VaryingValues {
  /** Names, and text that a pattern matched, as they stand in JSON. They are replaced wherever they are. */
  readonly #sentByRecorded = new Map<string, string>();
  readonly #recordedBySent = new Map<string, string>();
  /** Ignored fields, by the UID of the object that they were written to. They are replaced only there. */
  readonly #fields = new Map<string | undefined, Replacement[]>();

  /** Notes how a request differs from the recorded one that it has matched. */
  learn({ signature: { ignored }, response }: ReplayEntry, { ignored: now }: Signature): void {
    for (const [place, text] of ignored.texts) {
      const [recorded, sent] = [inJson(text), inJson(now.texts.get(place) ?? text)];
      if (recorded === sent) continue;
      this.#sentByRecorded.set(recorded, sent);
      this.#recordedBySent.set(sent, recorded);
    }
    const object = ignored.fields.size > 0 ? parseJson(response.body) : undefined;
    const uid = textAt(object, 'metadata', 'uid');
    if (uid === undefined) return;
    for (const [place, { objectPath, value: recorded }] of ignored.fields) {
      const sent = now.fields.get(place)?.value;
      if (sent === undefined || sent === recorded) continue;
      const found = pathsOf(object, objectPath, recorded).map((path) => ({ path, recorded, sent }));
      this.#fields.set(uid, [...(this.#fields.get(uid) ?? []), ...found]);
    }
  }

  /** A request with the recording's names. */
  toRecorded(request: RecordedRequest): RecordedRequest {
    const replace = (text: string): string => replaceWords(text, this.#recordedBySent);
    return { ...request, url: replace(request.url), body: request.body && replace(request.body) };
  }

  /** A recorded object, list or watch event with the replay's names and values. */
  toSent(text: string): string {
    return replaceWords(this.#fields.size > 0 ? this.#withFields(text) : text, this.#sentByRecorded);
  }

  #withFields(text: string): string {
    const document = parseJson(text);
    const items = at(document, 'items');
    const places: FieldPath[] = Array.isArray(items) ? items.map((_, index) => ['items', index]) : [[], ['object']];
    const patch = places.flatMap((place) =>
      (this.#fields.get(textAt(document, ...place, 'metadata', 'uid')) ?? [])
        .filter(({ path, recorded }) => at(document, ...place, ...path) === recorded)
        .map(({ path, sent }) => ({ op: 'replace', path: pointerOf([...place, ...path]), value: sent })),
    );
    if (patch.length === 0) return text;
    return applyPatch(JsonNode.parse(Buffer.from(text)), JsonNode.of(patch), 0)
      .bytes()
      .toString();
  }
}

/** Where an object holds a written value. A protobuf field that has only a number is found by its text. */
function pathsOf(object: unknown, path: FieldPath, written: unknown): FieldPath[] {
  if (at(object, ...path) === written) return [path];
  if (typeof written !== 'string' || written === '') return [];
  return fieldsOf(object)
    .filter(({ value }) => value === written)
    .map((field) => field.path);
}

const pointerOf = (path: FieldPath): string => path.map(String).reduce(pointerTo, '');

const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);

/** Replaces each key of `words` that is not part of a longer run of letters and digits. */
function replaceWords(text: string, words: ReadonlyMap<string, string>): string {
  if (words.size === 0) return text;
  const longestFirst = [...words.keys()].sort((a, b) => b.length - a.length).map(escapeRegExp);
  // An escape such as \n or %3D ends in a letter or a digit, but is no part of the word after it.
  const start = String.raw`(?<=^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2})`;
  const expression = new RegExp(`${start}(?:${longestFirst.join('|')})(?![A-Za-z0-9])`, 'g');
  return text.replace(expression, (word) => words.get(word) ?? word);
}
