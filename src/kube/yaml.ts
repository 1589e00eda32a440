import { Lexer, parseDocument, type Tags } from 'yaml';
import { badBody, tooLarge } from './errors.ts';
import { messageOf, StatusError } from './status.ts';

/** The API server reads YAML 1.1, but leaves dates and `12:30` as the strings they are. */
const withoutTimes = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || tag.format === 'TIME'));

const floatStart = /^(?=[-+]?(?:\.?\d|\.(?:inf|Inf|INF|nan|NaN|NAN)))/;

/** The library also takes `.` and `e5` for numbers. */
const withDigitsInFloats = (tags: Tags): Tags =>
  tags.map((tag) =>
    typeof tag !== 'string' && tag.tag.endsWith(':float') && tag.test
      ? { ...tag, test: new RegExp(floatStart.source + tag.test.source) }
      : tag,
  );

const options = {
  version: '1.1',
  customTags: (tags: Tags) => withDigitsInFloats(withoutTimes(tags)),
  intAsBigInt: true,
  uniqueKeys: false,
  // Quoting the source line for each of many errors takes quadratic time.
  prettyErrors: false,
} as const;

/** Parsing holds up every other request. These allow some 25,000 lines of manifest, and JSON has no such limit. */
const maxTokens = 250_000;
const maxAliases = 1000;

/** Turns a YAML body into the JSON that the API server would make of it, 64-bit integers intact. */
export function yamlToJson(body: Buffer, maxBytes: number): Buffer {
  const text = body.toString();
  try {
    checkEffort(text);
    const document = parseDocument(text, options);
    const [error] = document.errors;
    if (error) throw new Error(`${error.message} at line ${text.slice(0, error.pos[0]).split('\n').length}`);
    return join(print(document.toJS()), maxBytes);
  } catch (error) {
    throw error instanceof StatusError ? error : badBody(`it is not YAML (${messageOf(error).slice(0, 300)})`);
  }
}

function checkEffort(text: string): void {
  let tokens = 0;
  let aliases = 0;
  for (const token of new Lexer().lex(text)) {
    if (token.startsWith('*')) aliases++;
    if (++tokens > maxTokens || aliases > maxAliases) {
      throw badBody(`YAML may have up to ${maxTokens} tokens and ${maxAliases} aliases. Send it as JSON`);
    }
  }
}

/** Stops at the limit, since aliases can repeat a large value many times. */
function join(pieces: Iterable<string>, maxBytes: number): Buffer {
  let json = '';
  let size = 0;
  for (const piece of pieces) {
    size += Buffer.byteLength(piece);
    if (size > maxBytes) throw tooLarge("The body's size as JSON", maxBytes, 'maxBodyBytes');
    json += piece;
  }
  return Buffer.from(json);
}

function* print(value: unknown): Generator<string> {
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON has no ${value}`);
  if (typeof value === 'bigint') yield value.toString();
  else if (Buffer.isBuffer(value)) yield JSON.stringify(value.toString());
  else if (typeof value !== 'object' || value === null) yield JSON.stringify(value ?? null);
  else {
    const isList = Array.isArray(value);
    yield isList ? '[' : '{';
    for (const [index, [key, member]] of Object.entries(value).entries()) {
      yield (index > 0 ? ',' : '') + (isList ? '' : `${JSON.stringify(key)}:`);
      yield* print(member);
    }
    yield isList ? ']' : '}';
  }
}
