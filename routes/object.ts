import type { OutgoingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { formOf } from '../lib/kube/accept.ts';
import { aborted, Lifetime } from '../lib/async/clock.ts';
import { notFound, unavailable } from '../lib/kube/errors.ts';
import type { ApiRequest } from '../lib/kube/resource.ts';
import { messageOf, StatusError } from '../lib/kube/status.ts';
import type { Headers } from '../upstream/message.ts';
import type { Call, View } from './request-context.ts';
import { hasJustLeft } from '../views/member-view.ts';
import { renderObject } from './render.ts';

/** Every verb but list and watch: the request goes to one workspace. */
export async function object(call: Call, view: View, given: ApiRequest): Promise<void> {
  const { response } = call;
  const { request, workspace, outbound, explain } = await view.object(given);
  response.workspace = workspace.id;

  const { code, headers, item, stream } = await workspace.send(request, call.closing).catch(async (error: unknown) => {
    if (!(error instanceof StatusError)) throw error;
    if (error.code === 403 && (await hasJustLeft(call, workspace, request))) throw notFound(given, given.name ?? '');
    throw explain?.(error) ?? error;
  });
  if (code === 101) {
    response.note(code);
    return aborted(call.signal);
  }
  if (stream) return relay(call, workspace.name, code, headers, stream);

  if (request.verb !== 'deletecollection') outbound?.(item);
  else for (const object of item.object.get('items')?.items() ?? [item.object]) outbound?.({ ...item, object });
  const passed = { 'content-type': headers['content-type'], warning: headers.warning };
  response.send(code, passed as OutgoingHttpHeaders, renderObject(item, formOf(request.headers.accept)));
}

/** About one connection, a way to plant state on the gateway's origin, or the id that is the gateway's to give. */
const staysBehind =
  /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|set-cookie|location|alt-svc|audit-id)$/;

/** Passes an answer through as it arrives. */
export async function relay(
  { response, signal }: Call,
  name: string,
  code: number,
  headers: Headers,
  body: Readable,
): Promise<void> {
  new Lifetime(signal).defer(() => body.destroy());
  response.beginStream(
    code,
    Object.fromEntries(Object.entries(headers).filter(([header]) => !staysBehind.test(header))),
  );
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      response.write(chunk);
      await response.ready(signal);
    }
  } catch (error) {
    throw unavailable(`workspace ${name}`, `its answer broke off (${messageOf(error)})`);
  }
  response.raw.end();
}
