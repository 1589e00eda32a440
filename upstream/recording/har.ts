/**
 * Reads and writes a capture as a HAR 1.2 file. Custom fields begin with `_`, as HAR requires. The file calls a
 * sequence number a `moment`.
 */
import { readFile } from 'node:fs/promises';
import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import { SettingsError } from '../../config/settings-error.ts';
import { decodeText } from '../../lib/codec/text.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { at, type Capture, type CaptureSetup, type Exchange, parseJson } from './capture.ts';

/** Raise this when an older release would misread the file. Every earlier format must still open. */
const formatVersion = 1;

const headers = z
  .array(z.object({ name: z.string(), value: z.string() }))
  .transform((pairs) => Object.fromEntries(pairs.map(({ name, value }) => [name, value])));
const eventLine = z.string().refine((line) => parseJson(line) !== undefined, 'expected JSON');

const harSchema = z.object({
  log: z.object({
    _wildgate: z.object({
      formatVersion: z.literal(formatVersion),
      contexts: z.record(z.string(), z.object({ server: z.url(), as: z.string().optional() })),
      currentContext: z.string().optional(),
      settings: z.record(z.string(), z.unknown()),
    }),
    entries: z.array(
      z.object({
        _moment: z.int(),
        startedDateTime: z.string(),
        time: z.number(),
        request: z.object({
          method: z.string(),
          url: z.url(),
          headers,
          postData: z.object({ text: z.string() }).optional(),
        }),
        response: z.object({
          status: z.int().min(0).max(599),
          headers,
          content: z.object({ text: z.string(), encoding: z.literal('base64').optional() }),
        }),
        _events: z.array(z.object({ moment: z.int(), line: eventLine.optional() })).optional(),
      }),
    ),
  }),
});

/** Throws a `SettingsError` for a file that cannot be replayed. */
export async function readCapture(file: string): Promise<Capture> {
  const text = await readFile(file)
    .then(decodeText)
    .catch((error: unknown) => {
      throw new SettingsError(`Cannot read the capture ${file}: ${messageOf(error)}.`);
    });
  const damaged = (why: string): SettingsError =>
    new SettingsError(`The capture ${file} is damaged: ${why}. Restore it, or record it again.`);
  const document = parseJson(text);
  if (document === undefined) throw damaged('it is not JSON, or is cut short');

  const format = at(document, 'log', '_wildgate', 'formatVersion');
  if (format === undefined) throw new SettingsError(`${file} is not a capture. Make one with \`wildgate record\`.`);
  if (typeof format === 'number' && format > formatVersion) {
    throw new SettingsError(
      `The capture ${file} has format ${format}, and this wildgate reads up to ${formatVersion}. Upgrade wildgate, or record it again.`,
    );
  }
  const { data, error } = harSchema.safeParse(document);
  if (!data) throw damaged(`${z.core.toDotPath(error.issues[0]?.path ?? [])}: ${error.issues[0]?.message}`);

  const exchanges = data.log.entries.map(
    ({ request, response, ...entry }): Exchange => ({
      sequence: entry._moment,
      startedAt: entry.startedDateTime,
      milliseconds: entry.time,
      request: { method: request.method, url: request.url, headers: request.headers, body: request.postData?.text },
      response: {
        code: response.status,
        headers: response.headers,
        body: response.content.text,
        encoding: response.content.encoding,
      },
      events: entry._events?.map(({ moment, line }) => ({ sequence: moment, line })),
    }),
  );
  return { setup: data.log._wildgate, exchanges: exchanges.sort((a, b) => a.sequence - b.sequence) };
}

/** The file's text in pieces, with one entry on each line. */
export function* formatCapture(
  setup: CaptureSetup,
  exchanges: readonly Exchange[],
  release: string,
): Generator<string> {
  const head = {
    version: '1.2',
    creator: { name: 'wildgate', version: release },
    _wildgate: { formatVersion, ...setup },
  };
  yield `{"log":${JSON.stringify(head).slice(0, -1)},"entries":[`;
  for (const [index, exchange] of exchanges.entries())
    yield `${index > 0 ? ',' : ''}\n${JSON.stringify(entryOf(exchange))}`;
  yield '\n]}}\n';
}

function entryOf({ sequence, startedAt, milliseconds, request, response, events }: Exchange): object {
  const pairs = (entries: Iterable<[string, string]>): object[] =>
    Array.from(entries, ([name, value]) => ({ name, value }));
  const message = { httpVersion: 'HTTP/1.1', cookies: [], headersSize: -1, bodySize: -1 };
  const mimeType = ({ headers }: typeof request | typeof response): string => headers['content-type'] ?? '';
  return {
    _moment: sequence,
    request: {
      method: request.method,
      url: request.url,
      queryString: pairs(new URL(request.url).searchParams),
      headers: pairs(Object.entries(request.headers)),
      postData: request.body === undefined ? undefined : { mimeType: mimeType(request), text: request.body },
      ...message,
    },
    response: {
      status: response.code,
      statusText: STATUS_CODES[response.code] ?? '',
      headers: pairs(Object.entries(response.headers)),
      content: {
        size: Buffer.byteLength(response.body, response.encoding),
        mimeType: mimeType(response),
        text: response.body,
        encoding: response.encoding,
      },
      redirectURL: '',
      ...message,
    },
    _events: events?.map(({ sequence, line }) => ({ moment: sequence, line })),
    startedDateTime: startedAt,
    time: milliseconds,
    timings: { send: 0, wait: milliseconds, receive: 0 },
    cache: {},
  };
}
