import { sleep } from '../../lib/async/clock.ts';
import { injected } from '../../lib/kube/errors.ts';
import { callerKey } from '../../lib/kube/identity.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import type { Call, View } from '../../routes/request-context.ts';

/** Holds each request to the traffic rules, once the view has found its workspace and before anything is sent there. */
export function underTrafficRules({ virtualWorkspace, traffic, response, clock, closing }: Call, view: View): View {
  async function admit(request: ApiRequest, workspace: WorkspaceClient | undefined): Promise<void> {
    response.workspace = workspace?.id;
    if (traffic.isEmpty) return;
    // What the grant refuses goes nowhere, and must not use up a count that others share.
    if (workspace && !workspace.allows(request)) return;
    const caller = { name: virtualWorkspace.caller.user.name, key: callerKey(virtualWorkspace.caller) };
    const fault = traffic.admit({ caller, workspace, request });
    if (!fault) return;
    response.headers['x-wildgate-fault'] = fault.name;
    if (fault.delayMs) await sleep(clock, fault.delayMs, closing);
    closing.throwIfAborted();
    if (fault.status) throw injected(fault.status, fault.name);
  }
  return {
    coverage: view.coverage,
    async collection(request) {
      const plan = await view.collection(request);
      const { coverage } = plan;
      await admit(request, coverage.one ?? (coverage.home && !coverage.members ? virtualWorkspace.home : undefined));
      return plan;
    },
    async object(request) {
      const plan = await view.object(request);
      await admit(request, plan.workspace);
      return plan;
    },
  };
}
