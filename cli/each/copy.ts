/** Keeps one member's copy running. */
import { Lifetime, sleep, systemClock } from '../../lib/async/clock.ts';
import { exponentialMs } from '../../lib/async/retry.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { describeExit } from '../playground/child.ts';
import { type ReservedPort, reservePort } from '../playground/ports.ts';
import { type Access, KubeconfigFolder } from './kubeconfig-folder.ts';
import { passLines, report } from './output.ts';
import { startGroup } from './process-group.ts';
import type { WantedMember } from './wanted.ts';

export interface CopyOptions {
  /** The command, with its placeholders. */
  words: readonly string[];
  access: Access;
  graceMs: number;
}

const restartMs = { first: 500, longest: 32_000 };
/** After a run of this length, the pauses start again from the first. */
const healthyMs = 60_000;

const placeholder = /\{(workspace|port[2-9]?)\}/g;

/** Restarts the command whenever it ends, until `signal` aborts. Resolves once nothing of it is left, and never rejects. */
export async function keepRunning(member: WantedMember, options: CopyOptions, signal: AbortSignal): Promise<void> {
  const ports = new Map<string, ReservedPort>();
  for (let failures = 0; !signal.aborted; failures++) {
    const startedAt = systemClock.now();
    const outcome = await filledIn(options.words, member, ports)
      .then((words) => runOnce(member, { ...options, words }, signal))
      .catch((error: unknown) => `cannot run (${messageOf(error)})`);
    if (signal.aborted) break;
    if (systemClock.now() - startedAt >= healthyMs) failures = 0;
    const pauseMs = exponentialMs(failures, restartMs.first, restartMs.longest);
    report(`${member.id} ${outcome}. It starts again in ${pauseMs / 1000} s.`);
    await sleep(systemClock, pauseMs, signal);
  }
  for (const port of ports.values()) port.release();
  report(`${member.id} stopped.`);
}

/** Adds to `ports` those that it lacks, so that a copy keeps its own from one start to the next. */
async function filledIn(
  words: readonly string[],
  { id }: WantedMember,
  ports: Map<string, ReservedPort>,
): Promise<string[]> {
  for (const [, name = ''] of words.flatMap((word) => [...word.matchAll(placeholder)]))
    if (name !== 'workspace' && !ports.has(name)) ports.set(name, await reservePort());
  return words.map((word) => word.replace(placeholder, (_all, name: string) => String(ports.get(name)?.port ?? id)));
}

/** Runs the command until it ends, must be restarted, or `signal` aborts. Resolves to what happened, for a message. */
async function runOnce(
  { id, path }: WantedMember,
  { words, access, graceMs }: CopyOptions,
  signal: AbortSignal,
): Promise<string> {
  const folder = await KubeconfigFolder.create(access);
  try {
    const token = await folder.renew();
    signal.throwIfAborted();
    // In a Pod these two would lead a client to that Pod's own cluster.
    const { KUBERNETES_SERVICE_HOST: _host, KUBERNETES_SERVICE_PORT: _port, ...inherited } = process.env;
    const group = await startGroup(words, {
      env: { ...inherited, KUBECONFIG: folder.kubeconfig, WILDGATE_WORKSPACE: id },
      folder: folder.path,
      read: (output, name) => passLines(output, process[name], id),
    });
    report(`${id}${path && path !== id ? ` (${path})` : ''} started as process ${group.pid}.`);

    const running = new Lifetime(signal);
    void group.exited.then(() => running.end());
    let isIgnored: boolean;
    try {
      isIgnored = await running.run((renewing) => folder.renewUntilIgnored(token, renewing));
    } finally {
      if (!(await group.stop(graceMs))) report(`${id} was killed: it had not ended ${graceMs / 1000} s after SIGTERM.`);
    }
    return isIgnored ? 'was stopped, since it has not read its renewed token' : describeExit(await group.exited);
  } finally {
    await folder.remove();
  }
}
