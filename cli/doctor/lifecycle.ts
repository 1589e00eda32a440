/** Reports workspaces that have waited too long for an initializer or a terminator. */
import { sleep } from '../../lib/async/clock.ts';
import { logicalClusterName, logicalClusters } from '../../lib/kube/kcp.ts';
import type { LogicalCluster } from '../../lib/kube/kcp-shapes.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { isWaitingFor, type Lifecycle, lifecycles } from '../../workspaces/grants/lifecycle.ts';
import { formatEndpoint } from '../../workspaces/virtual/address.ts';
import type { DoctorClient } from './client.ts';
import type { DoctorRun } from './run.ts';
import { falseConditionMessages, formatDuration, shellQuote } from './wording.ts';

/** A LogicalCluster, or the Workspace that mirrors one in its parent. */
export type LifecycleObject = LogicalCluster;

export interface LifecycleTarget {
  /** The client and the path from which the workspace's `LifecycleObject` is read. */
  client: DoctorClient;
  path: string;
  workspace: string;
}

interface Wait {
  lifecycle: Lifecycle;
  /** `<workspace>:<type>` */
  name: string;
  since: number;
}

const pollMs = 500;

export const logicalClusterTarget = (client: DoctorClient): LifecycleTarget => ({
  client,
  path: pathOf({ ...logicalClusters, name: logicalClusterName }),
  workspace: client.workspace,
});

/**
 * Reports the initializers and terminators that a workspace has waited for longer than `stuckAfterMs`, or just `only`.
 * If that limit will pass within the timeout, polls until it does, so that new workspaces are judged too.
 */
export async function checkLifecycle(
  run: DoctorRun,
  target: LifecycleTarget,
  only?: Omit<Wait, 'since'>,
): Promise<void> {
  const { client, path, workspace } = target;
  const { clock } = client.upstream;
  const { stuckAfterMs, timeoutMs } = run.timeouts;
  const deadline = clock.now() + timeoutMs;
  const read = (): Promise<LifecycleObject | undefined> =>
    // An initializer's or terminator's endpoint answers 403 once the workspace no longer waits for it.
    client
      .get<LifecycleObject>(path, { fresh: true })
      .catch((error: unknown) => (only && hasCode(error, 403) ? undefined : Promise.reject(error)));

  for (let object = await read(); object; object = await read()) {
    const waits = waitsOf(object).filter(
      ({ lifecycle, name }) => !only || (lifecycle === only.lifecycle && name === only.name),
    );
    const dueAt = Math.min(...waits.map(({ since }) => since)) + stuckAfterMs;
    if (clock.now() < dueAt && dueAt <= deadline) {
      await sleep(clock, pollMs, new AbortController().signal);
      continue;
    }
    for (const wait of waits) {
      const waited = `It has waited ${formatDuration(clock.now() - wait.since)} for ${lifecycles[wait.lifecycle].flag} ${wait.name}`;
      if (clock.now() < dueAt) run.reportBuilder.note(workspace, `${waited}.`);
      else reportStuck(run, workspace, object, wait, waited);
    }
    return;
  }
}

function waitsOf(object: LifecycleObject): Wait[] {
  const { metadata, spec, status } = object;
  const since = Date.parse(metadata.deletionTimestamp ?? metadata.creationTimestamp ?? '');
  // A fleet's LogicalCluster has no phase until the binder has seen it.
  const seen = status?.phase ? object : { metadata, status: { ...spec, phase: 'Initializing' } };
  return (['initializing', 'terminating'] as const).flatMap((lifecycle) =>
    (seen.status?.[lifecycles[lifecycle].list] ?? [])
      .filter((name) => isWaitingFor(lifecycle, name, seen))
      .map((name) => ({ lifecycle, name, since })),
  );
}

function reportStuck(run: DoctorRun, workspace: string, { status }: LifecycleObject, wait: Wait, waited: string): void {
  const { flag, list } = lifecycles[wait.lifecycle];
  const finding = { code: `${flag}-stuck`, workspace, object: `${flag} ${wait.name}` } as const;
  const problems = falseConditionMessages(status?.conditions?.filter(({ type }) => /Valid$|^APIBindings/.test(type)));
  if (!status?.phase) {
    const cause = `${waited}, and its LogicalCluster has no status: no binder has acted on it.`;
    run.reportBuilder.add({ ...finding, cause, fix: 'Run the gateway with --manage-fleet.' });
  } else if (problems.length > 0 || wait.name.startsWith('system:')) {
    const cause = [`${waited}, which cannot act.`, ...problems].join(' ');
    run.reportBuilder.add({ ...finding, cause, fix: "Remove that cause, or correct the workspace's type." });
  } else {
    const colon = wait.name.lastIndexOf(':');
    const endpoint = { type: wait.lifecycle, workspace: wait.name.slice(0, colon), name: wait.name.slice(colon + 1) };
    run.reportBuilder.add({
      ...finding,
      cause: `${waited}, whose controller has not removed that name from the LogicalCluster's status.${list}.`,
      fix: "Read that controller's log, or start it with the kubeconfig from:",
      snippet: `wildgate kubeconfig ${shellQuote(`${formatEndpoint(endpoint)}/flat`)}`,
    });
  }
}
