import type { FastifyInstance } from 'fastify';
import type { RequestContext } from './request-context.ts';

/** `/livez` and `/readyz`. A kubelet's probes carry no credentials, so these two need none. */
export function probeRoutes(app: FastifyInstance, stopping: AbortSignal): void {
  app.get('/livez', async () => 'ok');
  app.get('/readyz', async (_request, reply) => (stopping.aborted ? reply.code(503).send('stopping') : 'ok'));
}

/** `/healthz`, and any health path under a virtual workspace or a view. Clients ask these with their credentials. */
export function health({ response }: RequestContext): void {
  response.send(200, { 'content-type': 'text/plain' }, Buffer.from('ok'));
}
