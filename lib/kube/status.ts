import { isDeepStrictEqual } from 'node:util';

export interface StatusDetails {
  name?: string;
  group?: string;
  kind?: string;
  causes?: { reason?: string; message?: string; field?: string }[];
  retryAfterSeconds?: number;
}

/** The body of every Kubernetes refusal. */
export interface Status {
  kind: 'Status';
  apiVersion: 'v1';
  metadata: Record<string, never>;
  status: 'Failure';
  message: string;
  reason: string;
  details?: StatusDetails;
  code: number;
}

const reasons: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  406: 'NotAcceptable',
  408: 'Timeout',
  409: 'Conflict',
  410: 'Expired',
  413: 'RequestEntityTooLarge',
  415: 'UnsupportedMediaType',
  422: 'Invalid',
  429: 'TooManyRequests',
  431: 'RequestEntityTooLarge',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

/** What an upstream's refusal came with, beside its Status. */
interface Received {
  /** Set if the bytes say just what the Status does. */
  body?: Buffer;
  warning?: string | string[];
}

/** An error that reaches the client as a Kubernetes Status. */
export class StatusError extends Error {
  readonly status: Status;
  readonly #received: Received | undefined;

  constructor(
    code: number,
    message: string,
    options: { reason?: string; details?: StatusDetails; received?: Received } = {},
  ) {
    // A refusal is an answer and no bug, and a search of the members makes one for each. Its stack would take most of the time.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
    this.#received = options.received;
    const { reason = reasons[code] ?? 'InternalError', details } = options;
    this.status = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, details, code };
  }

  get code(): number {
    return this.status.code;
  }

  get headers(): Record<string, string | string[]> {
    const seconds = this.status.details?.retryAfterSeconds;
    const warning = this.#received?.warning;
    return {
      'content-type': 'application/json',
      ...(seconds ? { 'retry-after': String(seconds) } : {}),
      ...(warning && { warning }),
    };
  }

  get received(): Received | undefined {
    return this.#received;
  }

  /** The body of the answer: the upstream's own, if the refusal is. */
  bytes(): Buffer {
    return this.#received?.body ?? Buffer.from(`${JSON.stringify(this.status)}\n`);
  }

  /** The same refusal in a view's names. */
  reworded({ message, details }: Pick<Status, 'message' | 'details'>): StatusError {
    if (JSON.stringify([message, details]) === JSON.stringify([this.message, this.status.details])) return this;
    const received = { warning: this.#received?.warning };
    return new StatusError(this.code, message, { reason: this.status.reason, details, received });
  }
}

/** Whether `error` is a refusal with one of these codes. */
export function hasCode<Code extends number>(error: unknown, ...codes: Code[]): error is StatusError & { code: Code } {
  return error instanceof StatusError && (codes as number[]).includes(error.code);
}

/** Whether the same request may succeed later: its server is down, or is throttling. */
export const isTransient = (error: unknown): error is StatusError & { code: 429 | 503 } => hasCode(error, 429, 503);

/** kcp's 403 for a workspace that is shut to everyone for a while. It says nothing about the caller's rights. */
export const isInactive = (error: unknown): boolean =>
  hasCode(error, 403) && error.message.endsWith('logical cluster is marked inactive');

/** Reads an upstream's error body. kcp and proxies in front of it also answer in plain text. */
export function readStatus(code: number, body: Buffer, warning?: Received['warning']): StatusError {
  if (!(code >= 100 && code < 600))
    return new StatusError(502, `the upstream answered ${code}, which is no HTTP status`);
  const text = body.toString();
  try {
    const status = JSON.parse(text) as Partial<Status>;
    const { kind, message = '', reason, details } = status;
    const received = { body: isPlainFailure(status, code) ? body : undefined, warning };
    if (kind === 'Status') return new StatusError(code, message, { reason, details, received });
  } catch {
    // Not JSON: the text itself is the message.
  }
  return new StatusError(code, text.trim().slice(0, 1000) || `the upstream answered ${code}`, {
    received: { warning },
  });
}

/** Whether a Status agrees with its HTTP code and holds nothing more, such as one source's continue token. */
const isPlainFailure = (
  { message, reason: _reason, details: _details, ...rest }: Partial<Status>,
  code: number,
): boolean =>
  typeof message === 'string' &&
  isDeepStrictEqual(rest, { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', code });

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
