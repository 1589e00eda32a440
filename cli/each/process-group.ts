/** Runs a program in a process group that cannot outlive this process. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { access, constants, stat } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import type { Readable } from 'node:stream';
import { SettingsError } from '../../config/settings-error.ts';
import { aborted, Lifetime, systemClock } from '../../lib/async/clock.ts';

export interface ProcessGroup {
  pid: number;
  /** Resolves with the program's exit code, or the name of the signal that ended it. */
  exited: Promise<number | string>;
  /** Sends the group SIGTERM and then SIGKILL. Resolves to whether it had ended within `graceMs`. Call it once, always. */
  stop(graceMs: number): Promise<boolean>;
}

export interface GroupOptions {
  env: NodeJS.ProcessEnv;
  /** Removed if this process dies first. */
  folder: string;
  /** Reads one of the group's two outputs to its end. */
  read: (output: Readable, name: 'stdout' | 'stderr') => Promise<void>;
}

// Only this process holds the other end of descriptor 3, so the read ends when it dies, even by SIGKILL. The watchdog
// ignores the SIGTERM that its group gets. It is forked twice, so that the program has no child that it did not start.
const withWatchdog = `trap '' TERM INT HUP
( (read -r _ <&3; rm -rf -- "$1"; kill -s KILL -- -$$) >/dev/null 2>&1 & )
trap - TERM INT HUP; shift; exec "$@" 3<&-`;

export async function startGroup(words: readonly string[], { env, folder, read }: GroupOptions): Promise<ProcessGroup> {
  const child = spawn('/bin/sh', ['-c', withWatchdog, 'wildgate-each', folder, ...words], {
    detached: true,
    env,
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  });
  await once(child, 'spawn');
  const pid = child.pid as number;
  const exited = new Promise<number | string>((resolve) =>
    child.once('exit', (code, signal) => resolve(code ?? String(signal))),
  );
  // A wrapper script dies at once. What it started has ended only when nothing holds the outputs any more.
  const ended = Promise.all([
    exited,
    read(child.stdout as Readable, 'stdout'),
    read(child.stderr as Readable, 'stderr'),
  ]);

  async function stop(graceMs: number): Promise<boolean> {
    signalGroup(pid, 'SIGTERM');
    const hasEnded = await new Lifetime()
      .endAfter(systemClock, graceMs)
      .run((grace) => Promise.race([ended.then(() => true), aborted(grace).then(() => false)]));
    signalGroup(pid, 'SIGKILL');
    await exited;
    for (const stream of child.stdio) stream?.destroy();
    await ended;
    return hasEnded;
  }
  return { pid, exited, stop };
}

function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch {
    // The group is gone already.
  }
}

/** Throws unless the shell would find the program. One whose name differs for each member cannot be checked. */
export async function assertRunnable(program: string): Promise<void> {
  if (program.includes('{workspace}')) return;
  const isPath = program.includes('/');
  const folders = (process.env.PATH ?? '/usr/bin:/bin').split(delimiter);
  for (const file of isPath ? [program] : folders.map((folder) => join(folder, program))) {
    const isProgram = await access(file, constants.X_OK).then(
      async () => (await stat(file)).isFile(),
      () => false,
    );
    if (isProgram) return;
  }
  const why = isPath ? 'it is not an executable file' : 'no such program is on the PATH';
  const advice = /\s/.test(program) ? " Give each word as its own argument, or use sh -c '...'." : '';
  throw new SettingsError(`Cannot run ${JSON.stringify(program)}: ${why}.${advice}`);
}
