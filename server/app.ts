/** Assembles the Fastify app: a context for each request, the error handler, and the routes. */
import type { FastifyInstance, FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import { relayPrefix } from '../lib/kube/relay-url.ts';
import { probeRoutes } from '../routes/health.ts';
import { metrics, metricsPath } from '../routes/metrics.ts';
import { RequestContext } from '../routes/request-context.ts';
import { Response } from '../routes/response.ts';
import { relayReview } from '../routes/webhooks/route.ts';
import { consoleRoutes } from './console/route.ts';
import { handleError } from './error-handler.ts';
import { headersTooLarge } from './listener.ts';
import { scrape } from './metrics/scrape.ts';
import type { Services } from './services.ts';
import { auditPage, recordAnswer } from './stages/audit.ts';
import { identifyCaller } from './stages/authenticate.ts';
import { pipeline } from './stages/order.ts';

export function addRoutes(app: FastifyInstance, services: Services): void {
  app.decorate('services', services);
  app.decorateRequest('context');
  app.addHook('onRequest', createContext);
  app.setErrorHandler(handleError);

  probeRoutes(app, services.stopping);
  const page = { onRequest: identifyCaller, onSend: auditPage, exposeHeadRoute: false };
  app.get(metricsPath, page, ({ context }) => metrics(context, (signal) => scrape(services, signal)));
  consoleRoutes(app);
  app.all(relayPrefix, ({ context }) => relayReview(context, services.relay));
  void app.register(pipeline);
}

function createContext(request: FastifyRequest, reply: FastifyReply, done: HookHandlerDoneFunction): void {
  const { id, raw, transport, server } = request;
  const context = new RequestContext(id, raw, transport, server.services);
  context.response = new Response(reply, context, recordAnswer);
  request.context = context;

  // Node enforces this limit only for HTTP/1.1.
  const { maxHeaderBytes } = server.services.settings;
  const headerBytes = raw.rawHeaders.reduce((sum, text) => sum + text.length, 0);
  done(headerBytes > maxHeaderBytes ? headersTooLarge(maxHeaderBytes) : undefined);
}
