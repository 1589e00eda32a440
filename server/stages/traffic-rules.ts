import type { FastifyRequest } from 'fastify';
import { callerKey } from '../../auth/caller.ts';
import { sleep } from '../../lib/async/clock.ts';
import { injected } from '../../lib/kube/errors.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import type { Services } from '../services.ts';

/** Applies the limits, breakers and injected faults. It follows `resolve`, because rules match and count by workspace. */
export function trafficRules({ context, server }: FastifyRequest): Promise<void> | void {
  if (!server.services.traffic.isEmpty) return applyRules(server.services, context);
}

async function applyRules(services: Services, context: RequestContext): Promise<void> {
  const { request, plan } = context;
  if (!request || !plan) return;
  const readsOnlyHome =
    plan.type === 'collection' && !plan.coverage.one && !plan.coverage.members && plan.coverage.home;
  const workspace = readsOnlyHome ? context.virtualWorkspace.home : context.workspace;
  // A request that the grant refuses goes nowhere, and must not use up a count that others share.
  if (workspace && !workspace.allows(request)) return;

  // A refusal names the workspace that it was counted for. A list that goes ahead names only a member.
  const resolved = context.workspace;
  context.workspace = workspace;
  await admit(services, context, request);
  context.workspace = resolved;
}

async function admit({ traffic, clock }: Services, context: RequestContext, request: ApiRequest): Promise<void> {
  const { caller, workspace, response, closing } = context;
  const fault = traffic.admit({ caller: { name: caller.user.name, key: callerKey(caller) }, workspace, request });
  if (!fault) return;
  response.headers['x-wildgate-fault'] = fault.name;
  if (fault.delayMs) await sleep(clock, fault.delayMs, closing);
  closing.throwIfAborted();
  if (fault.status) throw injected(fault.status, fault.name);
}
