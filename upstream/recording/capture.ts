/** What a recording holds, whatever its file looks like. */

/** A place in the one order of all requests and watch events. */
export type SequenceNumber = number;

/** A request with nothing secret left in it. */
export interface RecordedRequest {
  method: string;
  url: string;
  /** Only those that choose the answer. */
  headers: Readonly<Record<string, string>>;
  body?: string;
}

export interface RecordedResponse {
  /** 0 when there was none, and then the body says why. */
  code: number;
  headers: Readonly<Record<string, string>>;
  body: string;
  /** Set for a body that is not text, such as OpenAPI in protobuf. */
  encoding?: 'base64';
}

export interface WatchEvent {
  sequence: SequenceNumber;
  /** Missing where the server ended the watch. */
  line?: string;
}

export interface Exchange {
  sequence: SequenceNumber;
  startedAt: string;
  milliseconds: number;
  request: RecordedRequest;
  response: RecordedResponse;
  /** Only a watch that was accepted has them. */
  events?: WatchEvent[];
}

/** What a gateway needs in order to ask the same questions again. */
export interface CaptureSetup {
  /** By name: each one's URL, and the user that it impersonates. */
  contexts: Record<string, { server: string; as?: string }>;
  currentContext?: string;
  settings: Record<string, unknown>;
}

export interface Capture {
  setup: CaptureSetup;
  /** In the order in which they were sent. */
  exchanges: Exchange[];
}

export const jsonResponse = (code: number, body: unknown): RecordedResponse => ({
  code,
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(body),
});

export const isSuccess = ({ code }: RecordedResponse): boolean => code >= 200 && code < 300;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The value of a JSON text, or `undefined` for any other text. */
export function parseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

/** The value at a path of keys, if there is one. */
export const at = (value: unknown, ...path: (string | number)[]): unknown =>
  path.reduce((inner, key) => (inner as Record<string | number, unknown> | null | undefined)?.[key], value);

export function textAt(value: unknown, ...path: (string | number)[]): string | undefined {
  const found = at(value, ...path);
  return typeof found === 'string' ? found : undefined;
}
