import type { OutgoingHttpHeaders } from 'node:http';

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

/** An error that reaches the client as a Kubernetes Status. */
export class StatusError extends Error {
  readonly status: Status;

  constructor(code: number, message: string, options: { reason?: string; details?: StatusDetails } = {}) {
    super(message);
    const { reason = reasons[code] ?? 'InternalError', details } = options;
    this.status = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, details, code };
  }

  get code(): number {
    return this.status.code;
  }

  get headers(): OutgoingHttpHeaders {
    const seconds = this.status.details?.retryAfterSeconds;
    return { 'content-type': 'application/json', ...(seconds ? { 'retry-after': String(seconds) } : {}) };
  }
}

/** Whether `error` is a refusal with one of these codes. */
export function hasCode<Code extends number>(error: unknown, ...codes: Code[]): error is StatusError & { code: Code } {
  return error instanceof StatusError && (codes as number[]).includes(error.code);
}

/** Reads an upstream's error body. kcp and proxies in front of it also answer in plain text. */
export function readStatus(code: number, body: Buffer): StatusError {
  if (!(code >= 100 && code < 600))
    return new StatusError(502, `the upstream answered ${code}, which is no HTTP status`);
  const text = body.toString();
  try {
    const { kind, message, reason, details } = JSON.parse(text) as Partial<Status>;
    if (kind === 'Status') return new StatusError(code, message ?? '', { reason, details });
  } catch {
    // Not JSON: the text itself is the message.
  }
  return new StatusError(code, text.trim().slice(0, 1000) || `the upstream answered ${code}`);
}

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
