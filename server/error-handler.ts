import type { FastifyReply, FastifyRequest } from 'fastify';
import { Lifetime } from '../lib/async/clock.ts';
import { badHttp, internal, unavailable } from '../lib/kube/errors.ts';
import { StatusError } from '../lib/kube/status.ts';
import type { RequestContext } from '../routes/request-context.ts';

/** nginx's code for a client that left before its answer. It appears only in the audit line and the metrics. */
const clientLeft = 499;

/** Fastify's error handler: whatever a stage or a route throws becomes a Kubernetes Status. */
export function handleError(error: unknown, { context, method }: FastifyRequest, reply: FastifyReply): void {
  if (context?.signal.aborted) return context.response.send(clientLeft, {});
  if (context) return context.response.refuse(asRefusal(context, error));
  // Over HTTP/2 a client can make up a method. Fastify refuses that before any hook has run.
  const { code, status } = badHttp(400, `${JSON.stringify(method.slice(0, 20))} is no HTTP method`);
  reply.code(code).send(status);
}

/** Once the headers are out, only a broken connection can tell the client that the body is not whole. */
export function abortAnswer(context: RequestContext, error: unknown): void {
  if (context.signal.aborted) return;
  const refusal = asRefusal(context, error);
  context.services.activity.failedLate(context, refusal);
  context.response.raw.destroy(refusal);
}

function asRefusal({ id, services }: RequestContext, error: unknown): StatusError {
  if (error instanceof StatusError) return error;
  if (error === Lifetime.ended)
    return unavailable('The gateway', 'it is stopping, or the right to this stream has ended');
  services.log.error({ reqId: id, err: error }, 'a request failed');
  return internal(id);
}
