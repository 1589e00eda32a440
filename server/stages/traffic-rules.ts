import { sleep } from '../../lib/async/clock.ts';
import { injected } from '../../lib/kube/errors.ts';
import { callerKey } from '../../lib/kube/identity.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import type { Workspace } from '../../workspaces/workspace-client.ts';
import type { Call, View } from '../../routes/request-context.ts';

/** Holds each request to the traffic rules, once the view has found its workspace and before anything is sent there. */
export function underTrafficRules({ access, traffic, response, clock, closing }: Call, view: View): View {
  async function admit(request: ApiRequest, workspace: Workspace | undefined): Promise<void> {
    response.workspace = workspace?.id;
    if (traffic.isEmpty) return;
    // What the grant refuses goes nowhere, and must not use up a count that others share.
    if (workspace && !workspace.allows(request)) return;
    const caller = { name: access.caller.user.name, key: callerKey(access.caller) };
    const fault = traffic.admit({ caller, workspace, request });
    if (!fault) return;
    response.headers['x-wildgate-fault'] = fault.name;
    if (fault.delayMs) await sleep(clock, fault.delayMs, closing);
    closing.throwIfAborted();
    if (fault.status) throw injected(fault.status, fault.name);
  }
  return {
    span: view.span,
    async collection(request) {
      const plan = await view.collection(request);
      const { span } = plan;
      await admit(request, span.one ?? (span.home && !span.members ? access.home : undefined));
      return plan;
    },
    async object(request) {
      const plan = await view.object(request);
      await admit(request, plan.workspace);
      return plan;
    },
  };
}
