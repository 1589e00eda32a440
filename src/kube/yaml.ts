import { parseDocument, type Tags } from 'yaml';
import { badBody } from './errors.ts';
import { messageOf } from './status.ts';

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

/** Turns a YAML body into the JSON that the API server would make of it, 64-bit integers intact. */
export function yamlToJson(body: Buffer): Buffer {
  try {
    const customTags = (tags: Tags): Tags => withDigitsInFloats(withoutTimes(tags));
    const options = { version: '1.1', customTags, intAsBigInt: true, uniqueKeys: false } as const;
    const document = parseDocument(body.toString(), options);
    if (document.errors[0]) throw document.errors[0];
    return Buffer.from(print(document.toJS()));
  } catch (error) {
    throw badBody(`it is not YAML (${messageOf(error).split('\n')[0]?.replace(/:$/, '')})`);
  }
}

function print(value: unknown): string {
  if (typeof value === 'bigint') return value.toString();
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON has no ${value}`);
  if (Buffer.isBuffer(value)) return JSON.stringify(value.toString());
  if (Array.isArray(value)) return `[${value.map(print).join(',')}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value ?? null);
  return `{${Object.entries(value)
    .map(([key, member]) => `${JSON.stringify(key)}:${print(member)}`)
    .join(',')}}`;
}
