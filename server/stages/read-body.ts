import type { IncomingMessage } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { bearerProtocol } from '../../auth/authenticator.ts';
import { type BodyLimits, withCheckedBody } from '../../lib/kube/body.ts';
import { badHttp } from '../../lib/kube/errors.ts';
import { type ApiRequest, isEndless, isRead } from '../../lib/kube/resource.ts';
import { readBytes } from '../../routes/read-bytes.ts';
import type { RequestContext } from '../../routes/request-context.ts';

const forApiServers = /^(accept|content-type|user-agent|kubectl-(command|session)|traceparent|tracestate|baggage)$/;
const forTunnels = /^(sec-websocket-(key|version|protocol|extensions)|x-stream-protocol-version)$/;
/** Credentials, claims of identity, and hop-by-hop headers. A workload behind the `proxy` subresource gets all others. */
const notForWorkloads =
  /^(:.*|authorization|cookie|impersonate-.*|x-remote-.*|x-forwarded-.*|forwarded|x-real-ip|x-kubernetes-cluster|proxy-.*|host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|http2-settings)$/;

/** Adds the body and the headers that may go upstream to the request. It comes after `authorize`, so no unauthorized body is read. */
export async function readBody({ context, server }: FastifyRequest): Promise<void> {
  const { request } = context;
  if (!request) return;
  context.operation = {
    type: 'resource',
    request: await withHeadersAndBody(request, context, server.services.settings),
  };
}

async function withHeadersAndBody(
  parsed: ApiRequest,
  { id, raw, upgrade: offered }: RequestContext,
  limits: BodyLimits,
): Promise<ApiRequest> {
  const switches = parsed.verb === 'watch' ? offered?.protocol.toLowerCase() === 'websocket' : isEndless(parsed);
  const upgrade = switches ? offered : undefined;
  const headers = headersOf(raw, parsed, upgrade !== undefined && parsed.verb !== 'watch');
  // An API server takes this as its own Audit-ID, so one id finds the request in its audit log and in ours.
  headers['audit-id'] = id;
  const request = { ...parsed, headers, upgrade };
  if (offered && !upgrade && !isRead(parsed))
    throw badHttp(400, `a ${parsed.verb} cannot upgrade its connection; leave out the Upgrade header`);
  if (upgrade || isRead(parsed)) return request;
  if (parsed.subresource === 'proxy') return { ...request, body: raw };
  return withCheckedBody(request, await readBytes(raw, limits.maxBodyBytes), limits);
}

function headersOf({ headers }: IncomingMessage, request: ApiRequest, tunnels: boolean): Record<string, string> {
  const isForwarded = (name: string): boolean =>
    request.subresource === 'proxy'
      ? !notForWorkloads.test(name) &&
        (tunnels || !forTunnels.test(name)) &&
        !(name === 'content-length' && isRead(request))
      : forApiServers.test(name) || (tunnels && forTunnels.test(name));
  const passed: Record<string, string> = {};
  for (const name in headers) {
    const value = isForwarded(name) ? String(headers[name] ?? '') : '';
    const text = name === 'sec-websocket-protocol' ? withoutToken(value) : value;
    if (text) passed[name] = text;
  }
  return passed;
}

const withoutToken = (protocols: string): string =>
  protocols
    .split(',')
    .filter((protocol) => !protocol.trim().startsWith(bearerProtocol))
    .join(',')
    .trim();
