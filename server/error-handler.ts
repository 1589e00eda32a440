import type { FastifyRequest } from 'fastify';
import { Lifetime } from '../lib/async/clock.ts';
import { internal, unavailable } from '../lib/kube/errors.ts';
import { StatusError } from '../lib/kube/status.ts';
import type { RequestContext } from '../routes/request-context.ts';

/** nginx's code for a client that left before its answer. It appears only in the audit line and the metrics. */
const clientLeft = 499;

/** Fastify's error handler: whatever a stage or a route throws becomes a Kubernetes Status. */
export function handleError(error: unknown, { context }: FastifyRequest): void {
  if (context.signal.aborted) context.response.send(clientLeft, {});
  else context.response.refuse(asRefusal(context, error));
}

/** Once the headers are out, only a broken connection can tell the client that the body is not whole. */
export function abortAnswer(context: RequestContext, error: unknown): void {
  if (!context.signal.aborted) context.response.raw.destroy(asRefusal(context, error));
}

function asRefusal({ id, services }: RequestContext, error: unknown): StatusError {
  if (error instanceof StatusError) return error;
  if (error === Lifetime.ended)
    return unavailable('The gateway', 'it is stopping, or the right to this stream has ended');
  services.log.error({ reqId: id, err: error }, 'a request failed');
  return internal(id);
}
