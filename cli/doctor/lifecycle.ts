/** Workspaces that wait too long for an initializer or a terminator. */
import { sleep } from '../../lib/async/clock.ts';
import { type LogicalCluster, logicalClusterName, logicalClusters } from '../../lib/kube/kcp.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { formatEndpoint, type Lifecycle } from '../../lib/kube/url.ts';
import { isWaitingFor, lifecycles } from '../../workspaces/grants/lifecycle.ts';
import type { Examination } from './examination.ts';
import type { Visit } from './visit.ts';
import { complaints, duration, shellWord } from './wording.ts';

/** A LogicalCluster, or the Workspace that mirrors one in its parent. */
export type Progress = LogicalCluster;

export interface Waiter {
  /** Where its progress is read, and the path of that object. */
  visit: Visit;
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

export const ownProgress = (visit: Visit): Waiter => ({
  visit,
  path: pathOf({ ...logicalClusters, name: logicalClusterName }),
  workspace: visit.workspace,
});

/** A workspace that is nearly overdue is watched until it is, so that a new one gets a verdict too. */
export async function checkProgress(exam: Examination, waiter: Waiter, only?: Omit<Wait, 'since'>): Promise<void> {
  const { visit, path, workspace } = waiter;
  const { clock } = visit.upstream;
  const { stuckAfterMs, timeoutMs } = exam.patience;
  const deadline = clock.now() + timeoutMs;
  const read = (): Promise<Progress | undefined> =>
    // A lifecycle's endpoint shuts as soon as the workspace has moved on.
    visit
      .get<Progress>(path, { fresh: true })
      .catch((error: unknown) => (only && hasCode(error, 403) ? undefined : Promise.reject(error)));

  for (let progress = await read(); progress; progress = await read()) {
    const waits = waitsOf(progress).filter(
      ({ lifecycle, name }) => !only || (lifecycle === only.lifecycle && name === only.name),
    );
    const dueAt = Math.min(...waits.map(({ since }) => since)) + stuckAfterMs;
    if (clock.now() < dueAt && dueAt <= deadline) {
      await sleep(clock, pollMs, new AbortController().signal);
      continue;
    }
    for (const wait of waits) {
      const waited = `It has waited ${duration(clock.now() - wait.since)} for ${lifecycles[wait.lifecycle].flag} ${wait.name}`;
      if (clock.now() < dueAt) exam.notebook.note(workspace, `${waited}.`);
      else reportStuck(exam, workspace, progress, wait, waited);
    }
    return;
  }
}

function waitsOf(progress: Progress): Wait[] {
  const { metadata, spec, status } = progress;
  const since = Date.parse(metadata.deletionTimestamp ?? metadata.creationTimestamp ?? '');
  // A fleet's LogicalCluster has no phase until the binder has seen it.
  const seen = status?.phase ? progress : { metadata, status: { ...spec, phase: 'Initializing' } };
  return (['initializing', 'terminating'] as const).flatMap((lifecycle) =>
    (seen.status?.[lifecycles[lifecycle].list] ?? [])
      .filter((name) => isWaitingFor(lifecycle, name, seen))
      .map((name) => ({ lifecycle, name, since })),
  );
}

function reportStuck(exam: Examination, workspace: string, { status }: Progress, wait: Wait, waited: string): void {
  const { flag, list } = lifecycles[wait.lifecycle];
  const finding = { code: `${flag}-stuck`, workspace, object: `${flag} ${wait.name}` } as const;
  const problems = complaints(status?.conditions?.filter(({ type }) => /Valid$|^APIBindings/.test(type)));
  if (!status?.phase) {
    const cause = `${waited}, and its LogicalCluster has no status: no binder has acted on it.`;
    exam.notebook.add({ ...finding, cause, fix: 'Run the gateway with --manage-fleet.' });
  } else if (problems.length > 0 || wait.name.startsWith('system:')) {
    const cause = [`${waited}, which cannot act.`, ...problems].join(' ');
    exam.notebook.add({ ...finding, cause, fix: "Remove that cause, or correct the workspace's type." });
  } else {
    const colon = wait.name.lastIndexOf(':');
    const endpoint = { type: wait.lifecycle, workspace: wait.name.slice(0, colon), name: wait.name.slice(colon + 1) };
    exam.notebook.add({
      ...finding,
      cause: `${waited}, whose controller has not removed that name from the LogicalCluster's status.${list}.`,
      fix: "Read that controller's log, or start it with the kubeconfig from:",
      snippet: `wildgate kubeconfig ${shellWord(`${formatEndpoint(endpoint)}/flat`)}`,
    });
  }
}
