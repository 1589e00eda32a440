import type { FastifyRequest } from 'fastify';
import { callerKey } from '../../auth/caller.ts';
import { sleep } from '../../lib/async/clock.ts';
import { injected } from '../../lib/kube/errors.ts';

/** Applies the limits, breakers and injected faults. It follows `resolve`, because rules match and count by workspace. */
export async function trafficRules({ context, server }: FastifyRequest): Promise<void> {
  const { traffic, clock } = server.services;
  const { caller, request, plan, response, closing } = context;
  if (traffic.isEmpty || !request || !plan) return;
  const readsOnlyHome =
    plan.type === 'collection' && !plan.coverage.one && !plan.coverage.members && plan.coverage.home;
  const workspace = readsOnlyHome ? context.virtualWorkspace.home : context.workspace;
  // A request that the grant refuses goes nowhere, and must not use up a count that others share.
  if (workspace && !workspace.allows(request)) return;

  const fault = traffic.admit({ caller: { name: caller.user.name, key: callerKey(caller) }, workspace, request });
  if (!fault) return;
  response.headers['x-wildgate-fault'] = fault.name;
  if (fault.delayMs) await sleep(clock, fault.delayMs, closing);
  closing.throwIfAborted();
  if (fault.status) throw injected(fault.status, fault.name);
}
