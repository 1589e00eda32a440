import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { gatewayTimeoutSeconds } from '../../../cli/each/wanted.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';

/** A shell script that prints what a test needs to know of its copy, and then waits for a child. */
export const IDLE = 'sleep 1000 & echo "ready $$ $! $KUBECONFIG $WILDGATE_WORKSPACE $*"; wait';

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Starts `wildgate each` on the state in `dir`, with a shell script as its command and a folder of its own for temporary files. */
export async function startEach(t: Test, dir: string, line: string, script = IDLE, ...args: string[]) {
  const temporary = await mkdtemp(join(dir, 'tmp-'));
  const words = ['each', ...line.split(' '), '--state-dir', 'state', '--', 'sh', '-c', script, 'sh', ...args];
  const each = wildgateIn(t, dir).start(words, { TMPDIR: temporary });

  /** What `each` itself has said, without its prefix and with no process ids. */
  const reports = (): string[] =>
    [...each.output.stderr.matchAll(/^wildgate: (.*)$/gm)].map(([, text]) => text!.replace(/process \d+/, 'process N'));
  const untilReported = (text: string) => eventually(() => reports().includes(text));

  /** Each start of `IDLE` in a workspace so far. */
  const starts = (id: string) =>
    [...each.output.stdout.matchAll(new RegExp(`^\\[${id}\\] ready (.*)$`, 'gm'))].map(([, rest]) => {
      const [pid, child, kubeconfig, workspace, ...given] = rest!.trim().split(' ');
      return { pids: [Number(pid), Number(child)], kubeconfig: kubeconfig!, workspace, args: given };
    });
  const untilStarted = (id: string, count = 1) => eventually(() => starts(id)[count - 1]);

  // With --when it first waits for the gateway's discovery, which asks every member.
  await eventually(() => reports().length > 0, { timeoutMs: gatewayTimeoutSeconds * 1000 });
  return { ...each, temporary, reports, untilReported, starts, untilStarted };
}
