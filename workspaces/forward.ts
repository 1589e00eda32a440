import type { Readable } from 'node:stream';
import type { JsonNode } from '../lib/codec/json.ts';
import { parseAnswerJson } from '../lib/codec/json-answer.ts';
import { formOf, mediaTypeOf } from '../lib/kube/accept.ts';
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

/** A successful answer: an object, a Status or the list from `deletecollection`; or else bytes to relay unread, such as a log. */
export type Answer = { code: number; headers: Headers } & (
  | { item: NewItem; stream?: undefined }
  | { stream: Readable; item?: undefined }
);

/** Sends one request that is no list or watch, with no regard to grants. The API server's refusal is thrown. */
export async function forward(
  upstream: Upstream,
  workspace: WorkspaceId,
  request: ApiRequest,
  signal: AbortSignal,
  { isBulk }: Pick<HttpRequest, 'isBulk'> = {},
): Promise<Answer> {
  const { method, body, upgrade } = request;
  const streams = isEndless(request);
  const opaque = request.subresource === 'proxy';
  // A Table row needs its object's metadata, from which the gateway reads its workspace and its labels.
  const hidesRows = !streams && request.query.get('includeObject') === 'None';
  const query = hidesRows
    ? new URLSearchParams([...request.query].filter(([name]) => name !== 'includeObject'))
    : request.query;
  const headers = streams ? request.headers : { ...request.headers, accept: acceptFor(request) };
  const reply = await send(
    upstream,
    { method, path: pathOf(request, query), headers, body, upgrade, opaque, endless: streams, isBulk },
    signal,
  );

  const isJson = !streams && String(reply.headers['content-type']).startsWith(mediaTypes.json);
  // An object is always parsed as JSON. Relayed in another encoding, a tenant's own server could give it any name.
  const isObject = [undefined, 'status', 'scale'].includes(request.subresource);
  if (!isJson && !isObject && (reply.code < 300 || opaque))
    return { code: reply.code, headers: reply.headers, stream: streamOf(reply) };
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

function acceptFor({ headers, verb }: ApiRequest): string {
  const form = formOf(headers.accept);
  return form.as === 'object' || verb === 'deletecollection'
    ? mediaTypes.json
    : `${mediaTypeOf(form, 'one')},${mediaTypes.json}`;
}
