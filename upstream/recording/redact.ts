/**
 * Removes secrets from what is recorded. Every secret becomes the same word, since a hash could be brute-forced.
 * Redaction is idempotent, so a replayed request, redacted in the same way, equals the recorded one.
 */
import { isUtf8 } from 'node:buffer';
import { mediaTypes } from '../../lib/kube/body.ts';
import { readStatus } from '../../lib/kube/status.ts';
import type { Headers, Reply } from '../message.ts';
import type { InterceptedRequest } from '../server.ts';
import {
  at,
  isRecord,
  jsonResponse,
  parseJson,
  type RecordedRequest,
  type RecordedResponse,
  textAt,
} from './capture.ts';
import { protobufTree } from './protobuf-tree.ts';

const redacted = 'redacted';
const redactedBase64 = Buffer.from(redacted).toString('base64');

const requestHeaders = ['accept', 'content-type', 'impersonate-user'];
const replyHeaders = ['content-type', 'retry-after', 'warning'];

/** JSON web tokens and PEM private keys, which are secret wherever they are. */
const credentials =
  /\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|-----BEGIN [A-Z ]*PRIVATE KEY-----[^"]*?-----END [A-Z ]*PRIVATE KEY-----/g;
/** A shorter bearer token is not searched for, because it could match an ordinary name or word. */
const shortestToken = 12;
/** Status reasons whose messages name only objects and fields. Any other message may quote a secret value. */
const harmlessReasons = ['NotFound', 'AlreadyExists', 'Expired'];

/** Which fields are secret in the request and response bodies of a URL. */
type SecretFields = 'data' | 'token' | 'dump' | 'none';

function secretsAt(url: string): SecretFields {
  const { pathname } = new URL(url);
  if (/\/api\/v1\/(namespaces\/[^/]+\/)?secrets(\/|$)/.test(pathname)) return 'data';
  // A dump has all of a workspace's etcd values, its Secrets among them.
  if (pathname.endsWith('/logicalclusterdumps')) return 'dump';
  return /\/tokenreviews$|\/serviceaccounts\/[^/]+\/token$/.test(pathname) ? 'token' : 'none';
}

/** False for logs, tunnels and proxied requests: they carry a workload's own bytes, which cannot be redacted. */
export function isRecordable({ request: { upgrade, opaque, endless, path } }: InterceptedRequest): boolean {
  return !upgrade && !opaque && (!endless || /[?&]watch=true(&|$)/.test(path));
}

export function redactRequest({ origin, request, token }: InterceptedRequest): RecordedRequest {
  const recorded = {
    method: request.method,
    url: scrub(origin + request.path, token),
    headers: pick(request.headers ?? {}, requestHeaders, token),
  };
  if (!Buffer.isBuffer(request.body) || request.body.length === 0) return recorded;
  const secrets = secretsAt(recorded.url);
  const text = recorded.headers['content-type']?.startsWith(mediaTypes.protobuf)
    ? JSON.stringify(redactTree(protobufTree(request.body), secrets))
    : request.body.toString();
  return { ...recorded, body: redactText(text, secrets, token) };
}

export function redactReply(
  { origin, request, token }: InterceptedRequest,
  { code, headers }: Reply,
  body: Buffer,
): RecordedResponse {
  const secrets = secretsAt(origin + request.path);
  const quotesValues = secrets !== 'none';
  if (quotesValues && code >= 400) return jsonResponse(code, redactFailure(readStatus(code, body).status, token));
  if (request.path.includes('/openapi/') && !isUtf8(body))
    return { code, headers: pick(headers, replyHeaders, token), body: body.toString('base64'), encoding: 'base64' };
  const kept = replyHeaders.filter((name) => name !== 'warning' || !quotesValues);
  return { code, headers: pick(headers, kept, token), body: redactText(body.toString(), secrets, token) };
}

export function redactEvent({ origin, request, token }: InterceptedRequest, line: string): string {
  const secrets = secretsAt(origin + request.path);
  const event = secrets === 'none' ? undefined : parseJson(line);
  if (textAt(event, 'type') !== 'ERROR') return redactText(line, secrets, token);
  return JSON.stringify({ type: 'ERROR', object: redactFailure(at(event, 'object'), token) });
}

function pick(headers: Headers, names: readonly string[], token: string | undefined): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => (headers[name] ? [[name, scrub([headers[name]].flat().join(', '), token)]] : [])),
  );
}

function scrub(text: string, token: string | undefined): string {
  return (token && token.length >= shortestToken ? text.replaceAll(token, redacted) : text).replace(
    credentials,
    redacted,
  );
}

function redactFailure(status: unknown, token: string | undefined): object {
  const reason = textAt(status, 'reason') ?? '';
  const message = harmlessReasons.includes(reason) ? scrub(textAt(status, 'message') ?? '', token) : redacted;
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code: at(status, 'code'), reason, message };
}

/** Text without secrets is not serialized again, so that its 64-bit integers survive. */
function redactText(text: string, secrets: SecretFields, token?: string): string {
  if (secrets === 'none' && !/"Secret\\*"/.test(text)) return scrub(text, token);
  const value = parseJson(text);
  if (value === undefined) return text && redacted;
  const clean = JSON.stringify(redactValue(value, secrets));
  return scrub(clean === JSON.stringify(value) && secrets === 'none' ? text : clean, token);
}

/** Redacts by key at any depth, so lists, events, Table rows and patches need no rules of their own. */
function redactValue(value: unknown, inherited: SecretFields): unknown {
  // Tools keep copies of an object in its annotations, as `kubectl apply` does.
  if (typeof value === 'string') return /^\s*\{/.test(value) ? redactText(value, inherited) : value;
  if (Array.isArray(value)) return value.map((item) => redactValue(item, inherited));
  if (!isRecord(value)) return value;

  const secrets = value.kind === 'Secret' ? 'data' : inherited;
  const patched = typeof value.op === 'string' ? textAt(value, 'path')?.split('/')[1] : undefined;
  const redactField = (key: string, field: unknown): unknown => {
    if (secrets === 'token' && (key === 'token' || key === 'error')) return blank(field, redacted);
    if (secrets === 'dump' && key === 'value') return blank(field, redactedBase64);
    if (secrets === 'data' && key === 'data') return blank(field, redactedBase64);
    if (secrets === 'data' && key === 'stringData') return blank(field, redacted);
    return redactValue(field, secrets);
  };
  return mapValues(value, (field, key) => redactField(key === 'value' && patched ? patched : key, field));
}

/** Replaces every value with `word`, except `null`, which removes a key in a patch. */
function blank(value: unknown, word: string): unknown {
  if (isRecord(value)) return mapValues(value, (field, key) => (key === '$patch' ? field : blank(field, word)));
  return value === null ? null : word;
}

/** A Secret's `data` is field 2 and its `stringData` 4. A TokenReview's `spec` is 2, and a TokenRequest's `status` 3. */
function redactTree(object: unknown, secrets: SecretFields): unknown {
  if (secrets === 'none') return object;
  if (!isRecord(object)) return redacted;
  const redactEntry = (entry: unknown): unknown => ({ 1: at(entry, 1), 2: [redacted] });
  return mapValues(object, (values, number) => {
    if (secrets === 'token') return number === '1' ? values : redacted;
    return ['2', '4'].includes(number) && Array.isArray(values)
      ? values.map((entry) => (isRecord(entry) ? redactEntry(entry) : redacted))
      : values;
  });
}

const mapValues = (record: Record<string, unknown>, map: (value: unknown, key: string) => unknown): object =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
