import type { FastifyInstance } from 'fastify';
import { answer } from './answer.ts';
import { audit } from './audit.ts';
import { authenticate } from './authenticate.ts';
import { authorize } from './authorize.ts';
import { limitStreams } from './limit-streams.ts';
import { parse } from './parse.ts';
import { readBody } from './read-body.ts';
import { resolve } from './resolve.ts';
import { scope } from './scope.ts';
import { trafficRules } from './traffic-rules.ts';
import { translateIn } from './translate-in.ts';

/**
 * The request pipeline: every Kubernetes request passes these stages in this order, upgrades included.
 * A stage that seldom waits takes Fastify's `done`, which costs less than a promise.
 * A stage refuses by throwing, which skips to `../error-handler.ts` and then to `audit`.
 */
export async function pipeline(app: FastifyInstance): Promise<void> {
  app.addHook('onRequest', authenticate);
  app.addHook('onRequest', parse);
  app.addHook('onRequest', scope);
  app.addHook('onRequest', authorize);
  app.addHook('onRequest', limitStreams);
  app.addHook('preParsing', readBody);
  app.addHook('preHandler', translateIn);
  app.addHook('preHandler', resolve);
  app.addHook('preHandler', trafficRules);
  app.all('/', answer);
  app.addHook('onSend', audit);

  // For methods that `all` leaves out, such as PROPFIND, which the `proxy` subresource passes on to a workload.
  app.setNotFoundHandler(answer);
}
