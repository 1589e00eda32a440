import type { OutgoingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { aborted, Lifetime } from '../lib/async/clock.ts';
import { formOf } from '../lib/kube/accept.ts';
import { mediaTypes, openBody } from '../lib/kube/body.ts';
import { kindNotInWorkspace, notFound, unavailable } from '../lib/kube/errors.ts';
import type { Item } from '../lib/kube/item.ts';
import { findKind } from '../lib/kube/kinds.ts';
import type { ApiRequest } from '../lib/kube/resource.ts';
import { messageOf, StatusError } from '../lib/kube/status.ts';
import type { Headers } from '../upstream/message.ts';
import { hasJustLeft } from '../views/named-member.ts';
import type { ObjectPlan } from '../views/view.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import { renderObject } from './render.ts';
import type { RequestContext } from './request-context.ts';

/** Every verb but list and watch: the request goes to one workspace. */
export async function object(context: RequestContext, plan: ObjectPlan): Promise<void> {
  const { response } = context;
  const { request, workspace } = plan;
  if (plan.answer)
    return response.send(
      request.verb === 'create' ? 201 : 200,
      { 'content-type': mediaTypes.json },
      plan.answer.bytes(),
    );
  const answer = await workspace
    .send(request, context.closing, plan.allowsProtobuf && !plan.translateOut)
    .catch(async (error: unknown) => {
      if (!(error instanceof StatusError)) throw error;
      if (error.code === 404 && plan.ifNotFound) return plan.ifNotFound;
      if (error.code === 403 && (await hasJustLeft(context, workspace, request)))
        throw notFound(request, context.request?.name ?? '');
      if (await lacksKind(workspace, request, error))
        throw kindNotInWorkspace(request, kindIn(request), workspace.name);
      throw plan.translateRefusal?.(error) ?? error;
    });
  if ('request' in answer) {
    context.workspace = answer.workspace;
    return object(context, answer);
  }
  const { code, headers, item, stream, redirect } = answer;
  if (code === 101) {
    response.hijack(code);
    return aborted(context.signal);
  }
  if (redirect !== undefined) response.headers.location = proxyPathOf(context) + redirect;
  if (stream) return relay(context, workspace.name, code, headers, stream);

  const passed = { 'content-type': headers['content-type'] ?? mediaTypes.json, warning: headers.warning };
  response.sendObject(
    code,
    passed as OutgoingHttpHeaders,
    renderObject(translated(plan, item), formOf(request.headers.accept), request),
  );
}

/** The request's path up to `/proxy`, as the client wrote it. With two leading slashes it would name a host. */
function proxyPathOf({ url, request }: RequestContext): string {
  const [path = ''] = url.split('?', 1);
  return path.slice(0, path.length - (request?.rest?.length ?? 0)).replace(/^\/+/, '/');
}

/** An API server answers a write to a kind that it lacks with a 404 that names nothing, often in plain text. */
async function lacksKind(
  { discoveryCache }: WorkspaceClient,
  request: ApiRequest,
  refusal: StatusError,
): Promise<boolean> {
  const stores = request.verb === 'create' || request.verb === 'update' || request.verb === 'patch';
  if (!stores || refusal.code !== 404 || refusal.status.details?.name || request.subresource) return false;
  const { kinds, failure } = await discoveryCache.groupVersion(request);
  return !failure && !findKind(kinds, request);
}

/** Only a custom kind can be missing, and those never come as protobuf. */
function kindIn(request: ApiRequest): string | undefined {
  const body = openBody(request);
  return body?.format === 'json' ? body.node.get('kind')?.text() : undefined;
}

function translated({ request, translateOut }: ObjectPlan, item: Item): Item {
  if (!translateOut) return item;
  if (request.verb !== 'deletecollection' || !item.object.get('items')) return translateOut(item);
  const list = item.object.copy();
  for (const object of list.get('items')?.items() ?? []) object.replace(translateOut({ ...item, object }).object);
  return { ...item, object: list };
}

/** Hop-by-hop headers, those that could plant state on the gateway's origin, and the gateway's own request id. */
const notRelayed =
  /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|set-cookie|location|alt-svc|audit-id)$/;

/** Passes an answer through as it arrives. */
export async function relay(
  { response, signal }: RequestContext,
  name: string,
  code: number,
  headers: Headers,
  body: Readable,
): Promise<void> {
  new Lifetime(signal).defer(() => body.destroy());
  response.beginStream(
    code,
    Object.fromEntries(Object.entries(headers).filter(([header]) => !notRelayed.test(header))),
  );
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      response.write(chunk);
      await response.ready(signal);
    }
  } catch (error) {
    throw unavailable(`workspace ${name}`, `its answer broke off (${messageOf(error)})`);
  }
  response.end();
}
