import type { Readable } from 'node:stream';
import type { JsonNode } from '../lib/codec/json.ts';
import { parseAnswerJson } from '../lib/codec/json-answer.ts';
import { acceptsObjects, formOf, mediaTypeOf } from '../lib/kube/accept.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import { outcomeUnknown, unavailable } from '../lib/kube/errors.ts';
import type { NewItem } from '../lib/kube/item.ts';
import { type ApiRequest, isEndless, isRead, pathOf, type WorkspaceId } from '../lib/kube/resource.ts';
import { messageOf } from '../lib/kube/status.ts';
import { columnsOf, isTable, rowsOf } from '../lib/kube/table.ts';
import { reportAnswer, reportIfFault } from '../upstream/health.ts';
import { type Headers, type HttpRequest, streamOf } from '../upstream/message.ts';
import { readObject } from '../upstream/read-object.ts';
import { send, type Upstream } from '../upstream/upstream.ts';
import { redirectOf } from './proxy-redirect.ts';

/** A successful answer: an object, a Status or the list from `deletecollection`; or else bytes to relay unread, such as a log. */
export type Answer = { code: number; headers: Headers } & (
  | { item: NewItem; stream?: undefined; redirect?: undefined }
  | {
      stream: Readable;
      item?: undefined;
      /** Where a workload redirects to: what follows `/proxy` in the URL. */
      redirect?: string;
    }
);

export interface ForwardOptions extends Pick<HttpRequest, 'isBulk'> {
  /** Asks for protobuf, and relays it unread. A server answers in JSON for a kind that has no protobuf. */
  asProtobuf?: boolean;
}

/** Sends one request that is no list or watch, with no regard to grants. The API server's refusal is thrown. */
export async function forward(
  upstream: Upstream,
  workspace: WorkspaceId,
  request: ApiRequest,
  signal: AbortSignal,
  { isBulk, asProtobuf }: ForwardOptions = {},
): Promise<Answer> {
  const { method, body, upgrade } = request;
  const streams = isEndless(request);
  const opaque = request.subresource === 'proxy';
  // A Table row needs its object's metadata, from which the gateway reads its workspace and its labels.
  const hidesRows = !streams && request.query.get('includeObject') === 'None';
  const query = hidesRows
    ? new URLSearchParams([...request.query].filter(([name]) => name !== 'includeObject'))
    : request.query;
  const headers = streams
    ? request.headers
    : { ...request.headers, accept: asProtobuf ? protobufOrJson : acceptFor(request) };
  const reply = await send(
    upstream,
    { method, path: pathOf(request, query), headers, body, upgrade, opaque, endless: streams, isBulk },
    signal,
  );

  if (asProtobuf && reply.code < 300 && reply.headers['content-type'] === mediaTypes.protobuf) {
    const { warning } = reply.headers;
    return { code: reply.code, headers: { 'content-type': mediaTypes.protobuf, warning }, stream: streamOf(reply) };
  }
  const isJson = !streams && String(reply.headers['content-type']).startsWith(mediaTypes.json);
  // Otherwise an object is always parsed as JSON. Relayed in another encoding, a tenant's own server could give it any name.
  const isObject = [undefined, 'status', 'scale'].includes(request.subresource);
  if (!isJson && !isObject && (reply.code < 300 || opaque))
    return {
      code: reply.code,
      headers: reply.headers,
      stream: streamOf(reply),
      redirect: redirectOf(upstream, request, reply),
    };
  const failed = isRead(request) ? unavailable : outcomeUnknown;
  const bytes = await readObject(upstream, reply, failed, signal);
  let object: JsonNode;
  try {
    object = await parseAnswerJson(bytes);
    reportAnswer(upstream, 'an object');
  } catch (error) {
    // Only the API server's own answers count, and not a workload's.
    if (isObject) reportIfFault(upstream, 'an object', error);
    throw failed(upstream.name, messageOf(error).replace(/\.$/, ''));
  }
  const [row] = isTable(object) ? rowsOf(object, columnsOf(object)) : [];
  return { code: reply.code, headers: reply.headers, item: { workspace, object, ...row } };
}

const protobufOrJson = `${mediaTypes.protobuf},${mediaTypes.json}`;

function acceptFor({ headers, verb }: ApiRequest): string {
  const form = formOf(headers.accept);
  if (form.as === 'object' || verb === 'deletecollection') return mediaTypes.json;
  const preferred = mediaTypeOf(form, 'one');
  return acceptsObjects(headers.accept ?? '') ? `${preferred},${mediaTypes.json}` : preferred;
}
