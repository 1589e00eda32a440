import type { FastifyInstance, FastifyRequest } from 'fastify';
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

/** A stage returns a promise only if it has to wait. It refuses by throwing, which skips to `../error-handler.ts` and then to `audit`. */
type Stage = (request: FastifyRequest) => Promise<void> | void;

/** Every Kubernetes request passes these in this order, upgrades included, and then `answer` and `audit`. */
const stages: readonly Stage[] = [
  authenticate,
  parse,
  scope,
  authorize,
  limitStreams,
  readBody,
  translateIn,
  resolve,
  trafficRules,
];

/** The request pipeline. */
export async function pipeline(app: FastifyInstance): Promise<void> {
  app.all('/', runStages);
  // For methods that `all` leaves out, such as PROPFIND, which the `proxy` subresource passes on to a workload.
  app.setNotFoundHandler(runStages);
  app.addHook('onSend', audit);
}

/** One handler costs less than a Fastify hook for each stage. */
async function runStages(request: FastifyRequest): Promise<void> {
  for (let next = 0; next < stages.length; next++) {
    const waiting = stages[next]?.(request);
    if (waiting) await waiting;
  }
  return answer(request);
}
