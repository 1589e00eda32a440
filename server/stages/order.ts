/** The one way through the gateway. Every request takes it, upgrades included. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Lifetime } from '../../lib/async/clock.ts';
import { forbidden, internal, unavailable } from '../../lib/kube/errors.ts';
import type { Caller } from '../../lib/kube/identity.ts';
import { type ApiRequest, isEndless, type Upgrade } from '../../lib/kube/resource.ts';
import { hasCode, StatusError } from '../../lib/kube/status.ts';
import { answer, openView } from '../../routes/answer.ts';
import { Response } from '../../routes/response.ts';
import { parseUrl } from '../../workspaces/virtual/address.ts';
import { isOwnPage, serveOwnPage } from '../console/route.ts';
import { scoped, type Services } from '../services.ts';
import { audit, type RequestTrail } from './audit.ts';
import { readRequest } from './read-body.ts';

export interface Exchange {
  id: string;
  request: IncomingMessage;
  response: ServerResponse;
  upgrade?: Upgrade;
  /** Aborts when the response is over, or its client gone. */
  signal: AbortSignal;
}

/** Never rejects: whatever goes wrong becomes a Status, or a broken connection once the answer has begun. */
export async function handle(parts: Services, exchange: Exchange): Promise<void> {
  const { id, request, signal } = exchange;
  const { log } = parts;
  const started = parts.clock.now();
  const trail: RequestTrail = { id, method: request.method ?? '', path: request.url?.split('?', 1)[0] ?? '' };
  const response: Response = new Response(exchange.response, id, (code, refusal) => {
    const now = parts.clock.now();
    audit(log, trail, { code, workspace: response.workspace, ms: now - started }, refusal);
    if (isOwnPage(trail)) return;
    parts.metrics.answered(trail, code, now - started, refusal);
    parts.activity.count(trail.caller, code, now);
  });
  try {
    await (isOwnPage(trail) ? serveOwnPage : runStages)(parts, exchange, response, trail);
  } catch (error) {
    if (signal.aborted) return response.note(clientLeft);
    if (error instanceof StatusError) return response.refuse(error);
    if (error === Lifetime.ended)
      return response.refuse(unavailable('The gateway', 'it is stopping, or the right to this stream has ended'));
    log.error({ reqId: id, err: error }, 'a request failed');
    response.refuse(internal(id));
  }
}

/** nginx's code for it, for the audit line alone. */
const clientLeft = 499;

async function runStages(
  parts: Services,
  { request, upgrade, signal }: Exchange,
  response: Response,
  trail: RequestTrail,
): Promise<void> {
  const { settings, registry, clock, log } = parts;

  // Authenticate. It comes first, so that a stranger learns nothing, not even which URLs are well-formed.
  trail.caller = await parts.authenticator.authenticate(request, signal);

  // Parse.
  const url = parseUrl(trail.method, request.url ?? '');
  const parsed = url.operation.type === 'resource' ? url.operation.request : undefined;
  trail.address = url.address;
  trail.operation = url.operation;

  // Scope.
  const { caller, endpoint, view } = await scoped(parts, trail.caller, url, signal);
  trail.address = { endpoint, view };

  // Authorize. Only then is a body read.
  const virtualWorkspace = await registry
    .authorize(endpoint, caller, parsed?.verb ?? 'get', signal)
    .catch(unlessNamed(parsed));
  const operation = parsed
    ? { type: 'resource' as const, request: await readRequest(parsed, request, upgrade, settings) }
    : url.operation;
  const endless = parsed !== undefined && isEndless(parsed);
  if (endless)
    parts.openStreams.admit(
      { caller: virtualWorkspace.caller, endpoint: virtualWorkspace.endpoint, request: parsed },
      signal,
    );

  // Translate in, resolve, send or merge, translate out.
  const closing = endless ? closingSignal(parts, caller, signal) : signal;
  const call = {
    virtualWorkspace,
    response,
    signal,
    closing,
    cursorSecret: parts.keys.value.cursorSecret,
    membersApi: parts.membersApi,
    traffic: parts.traffic,
    observer: parts.metrics,
    settings,
    clock,
    log,
  };
  return answer(call, await openView(call, view, operation, parts.flatRules), operation);
}

/** To a controller, 404 for a named object means that it was deleted. Only its workspace may say that. */
const unlessNamed =
  (request: ApiRequest | undefined) =>
  (error: unknown): never => {
    throw hasCode(error, 404) && request?.name !== undefined ? forbidden(error.message.replace(/\.$/, '')) : error;
  };

/** Aborts when the caller's credential ends, or the gateway stops. */
function closingSignal(
  { authenticator, keys, clock, stopping }: Services,
  caller: Caller,
  signal: AbortSignal,
): AbortSignal {
  const closing = new Lifetime(signal).endWith(stopping).endWhen(keys, () => authenticator.isRevoked(caller));
  if (caller.expiresAt !== undefined) closing.defer(clock.after(caller.expiresAt - clock.now(), () => closing.end()));
  return closing.signal;
}
