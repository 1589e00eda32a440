import type { IncomingMessage } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { bearerProtocol } from '../../auth/authenticator.ts';
import { withCheckedBody } from '../../lib/kube/body.ts';
import { badHttp } from '../../lib/kube/errors.ts';
import { type ApiRequest, isEndless, isRead } from '../../lib/kube/resource.ts';
import { readBytes } from '../../routes/read-bytes.ts';
import type { RequestContext } from '../../routes/request-context.ts';

const forApiServers = new Set([
  'accept',
  'content-type',
  'user-agent',
  'kubectl-command',
  'kubectl-session',
  'traceparent',
  'tracestate',
  'baggage',
]);
const forTunnels = /^(sec-websocket-(key|version|protocol|extensions)|x-stream-protocol-version)$/;
/** Credentials, claims of identity, and hop-by-hop headers. A workload behind the `proxy` subresource gets all others. */
const notForWorkloads =
  /^(:.*|authorization|cookie|impersonate-.*|x-remote-.*|x-forwarded-.*|forwarded|x-real-ip|x-kubernetes-cluster|proxy-.*|host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|http2-settings)$/;

/** Adds the body and the headers that may go upstream to the request. It comes after `authorize`, so no unauthorized body is read. */
export function readBody({ context, server }: FastifyRequest): Promise<void> | void {
  const { request: parsed, raw } = context;
  if (!parsed) return;
  const use = (request: ApiRequest): void => {
    context.operation = { type: 'resource', request };
  };
  const request = withHeaders(parsed, context);
  if (request.upgrade || isRead(request)) return use(request);
  if (request.subresource === 'proxy') return use({ ...request, body: raw });
  const limits = server.services.settings;
  return readBytes(raw, limits.maxBodyBytes).then((body) => use(withCheckedBody(request, body, limits)));
}

function withHeaders(parsed: ApiRequest, { id, raw, upgrade: offered }: RequestContext): ApiRequest {
  const switches = parsed.verb === 'watch' ? offered?.protocol.toLowerCase() === 'websocket' : isEndless(parsed);
  const upgrade = switches ? offered : undefined;
  const headers = headersOf(raw, parsed, upgrade !== undefined && parsed.verb !== 'watch');
  // An API server takes this as its own Audit-ID, so one id finds the request in its audit log and in ours.
  headers['audit-id'] = id;
  if (offered && !upgrade && !isRead(parsed))
    throw badHttp(400, `a ${parsed.verb} cannot upgrade its connection; leave out the Upgrade header`);
  return { ...parsed, headers, upgrade };
}

function headersOf({ headers }: IncomingMessage, request: ApiRequest, tunnels: boolean): Record<string, string> {
  const isForwarded = (name: string): boolean =>
    request.subresource === 'proxy'
      ? !notForWorkloads.test(name) &&
        (tunnels || !forTunnels.test(name)) &&
        !(name === 'content-length' && isRead(request))
      : forApiServers.has(name) || (tunnels && forTunnels.test(name));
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
