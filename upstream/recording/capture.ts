/** The content of a capture in memory, and accessors for its JSON bodies. har.ts has the file format. */

/** A position in the single order of all requests and watch events in a capture. */
export type SequenceNumber = number;

/** An upstream request, after redaction. */
export interface RecordedRequest {
  method: string;
  url: string;
  /** Only the headers that affect the response. */
  headers: Readonly<Record<string, string>>;
  body?: string;
}

export interface RecordedResponse {
  /** The HTTP status, or 0 if the request failed without a response. The body then holds the error's message. */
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
  /** Set only for a watch that the server accepted. */
  events?: WatchEvent[];
}

/** The configuration that a replaying gateway needs in order to send the same requests again. */
export interface CaptureSetup {
  /** The kubeconfig's contexts by name: the server's URL, and the user that the context impersonates. */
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
