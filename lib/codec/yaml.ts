import { Lexer, parseDocument, type ScalarTag, type Tags } from 'yaml';
import { badBody, tooLarge } from '../kube/errors.ts';
import { messageOf, StatusError } from '../kube/status.ts';

/** The API server reads YAML 1.1, but leaves dates and `12:30` as the strings they are. */
const withoutTimes = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || tag.format === 'TIME'));

const numberStarts = {
  // The library also takes `.` and `e5` for numbers.
  'tag:yaml.org,2002:float': /^(?=[-+]?(?:\.?\d|\.(?:inf|Inf|INF|nan|NaN|NAN)))/,
  // Past the range of a float, digits are text to the API server. As a BigInt, a few million would take seconds.
  'tag:yaml.org,2002:int': /^(?=.{1,310}$)/,
};

const withStricterNumbers = (tags: Tags): Tags =>
  tags.map((tag) => {
    if (typeof tag === 'string' || !tag.test || !(tag.tag in numberStarts)) return tag;
    return { ...tag, test: new RegExp(numberStarts[tag.tag as keyof typeof numberStarts].source + tag.test.source) };
  });

/** Go's spellings of integers, which the API server reads and YAML 1.1 lacks: `0o644`, `0X1F`. */
const goInteger: ScalarTag = {
  tag: 'tag:yaml.org,2002:int',
  default: true,
  test: /^[-+]?0(?:[oO][0-7]{1,22}|X[0-9a-fA-F]{1,16}|B[01]{1,64})$/,
  resolve: (text) => BigInt(text.replace(/^[-+]/, '')) * (text.startsWith('-') ? -1n : 1n),
};

/** The options with which the library reads what Kubernetes would. */
export const kubernetesYaml = {
  version: '1.1',
  customTags: (tags: Tags) => [...withStricterNumbers(withoutTimes(tags)), goInteger],
  intAsBigInt: true,
  uniqueKeys: false,
  // Quoting the source line for each of many errors takes quadratic time.
  prettyErrors: false,
  // Its warnings would quote the body on standard error.
  logLevel: 'error',
} as const;

/** Parsing holds up every other request. These allow some 25,000 lines of manifest, and JSON has no such limit. */
const maxTokens = 250_000;
const maxAliases = 1000;

/** Turns a YAML body into the JSON that the API server would make of it, 64-bit integers intact. */
export function yamlToJson(body: Buffer, maxBytes: number): Buffer {
  const text = body.toString();
  try {
    assertTokenLimits(text);
    const document = withoutStacks(() => parseDocument(text, kubernetesYaml));
    const [error] = document.errors;
    if (error) throw new Error(`${error.message} at line ${text.slice(0, error.pos[0]).split('\n').length}`);
    return toJson(document.toJS(), maxBytes);
  } catch (error) {
    throw error instanceof StatusError ? error : badBody(`it is not YAML (${messageOf(error).slice(0, 300)})`);
  }
}

function assertTokenLimits(text: string): void {
  let tokens = 0;
  let aliases = 0;
  for (const token of new Lexer().lex(text)) {
    if (token.startsWith('*')) aliases++;
    if (++tokens > maxTokens || aliases > maxAliases) {
      throw badBody(`YAML may have up to ${maxTokens} tokens and ${maxAliases} aliases. Send it as JSON`);
    }
  }
}

/** The library makes an Error of every mistake, and nearly all of that time goes to its stack. */
function withoutStacks<T>(work: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Stops at the limit, since aliases can repeat a large value many times. */
function toJson(value: unknown, maxBytes: number): Buffer {
  let json = '';
  let size = 0;
  print(value, (piece) => {
    size += Buffer.byteLength(piece);
    if (size > maxBytes) throw tooLarge("The body's size as JSON", maxBytes, 'maxBodyBytes');
    json += piece;
  });
  return Buffer.from(json);
}

function print(value: unknown, write: (piece: string) => void): void {
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON has no ${value}`);
  if (typeof value === 'bigint') write(value.toString());
  else if (Buffer.isBuffer(value)) write(JSON.stringify(value.toString()));
  else if (typeof value !== 'object' || value === null) write(JSON.stringify(value ?? null));
  else {
    const isList = Array.isArray(value);
    write(isList ? '[' : '{');
    for (const [index, [key, member]] of Object.entries(value).entries()) {
      write((index > 0 ? ',' : '') + (isList ? '' : `${JSON.stringify(key)}:`));
      print(member, write);
    }
    write(isList ? ']' : '}');
  }
}
