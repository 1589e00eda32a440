/** Runs child processes that end when this process does. */
import { spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { stripVTControlCharacters } from 'node:util';

/** A program that cannot outlive this process. */
export interface Child {
  /** Also the id of its process group. Missing if it could not be started. */
  pid?: number;
  /** What messages call it. */
  title: string;
  /** The file that its output is appended to. */
  log: string;
  /** Resolves, once it has ended, with its exit code or the name of the signal that ended it. */
  exited: Promise<number | string>;
  /** Kills it and whatever it started, and waits for its end. Safe to call again. */
  kill(): Promise<void>;
}

export interface ChildOptions {
  title: string;
  log: string;
  env?: NodeJS.ProcessEnv;
}

// Only this process holds the other end of descriptor 3, so the read ends when we close it or die, even by SIGKILL.
// The watchdog then kills its process group: the program, the program's children and itself.
const WATCHDOG = '(read -r _ <&3; kill -s KILL -- -$$) & exec "$@" 3<&-';

const TAIL_LINES = 4;
const TAIL_CHARACTERS = 800;

/** Starts a program in a process group of its own, beside a watchdog. */
export function startChild(command: string, args: string[], { title, log, env }: ChildOptions): Child {
  const output = openSync(log, 'a');
  const shell = spawn('/bin/sh', ['-c', WATCHDOG, 'wildgate-watchdog', command, ...args], {
    detached: true,
    env,
    stdio: ['ignore', output, output, 'pipe'],
  });
  closeSync(output);

  const closeWatchdogPipe = (): void => void shell.stdio[3]?.destroy();
  const exited = new Promise<number | string>((resolve) => {
    shell.once('exit', (code, signal) => resolve(code ?? String(signal)));
    shell.once('error', (error) => resolve(error.message));
  }).finally(closeWatchdogPipe);

  async function kill(): Promise<void> {
    closeWatchdogPipe();
    await exited;
  }
  return { pid: shell.pid, title, log, exited, kill };
}

/** Runs a program to its end. Throws unless it succeeds, quoting the end of its output. */
export async function runChild(
  command: string,
  args: string[],
  { signal, ...options }: ChildOptions & { signal?: AbortSignal },
): Promise<void> {
  signal?.throwIfAborted();
  const child = startChild(command, args, options);
  const abort = (): void => void child.kill();
  signal?.addEventListener('abort', abort);
  const exit = await child.exited;
  signal?.removeEventListener('abort', abort);
  signal?.throwIfAborted();
  if (exit !== 0) throw new Error(`${child.title} ${describeExit(exit)}: ${await logTail(child)}`);
}

export function describeExit(exit: number | string): string {
  return typeof exit === 'number' ? `exited with code ${exit}` : `ended with ${exit}`;
}

/** The end of a child's output, as one quoted line. */
export async function logTail({ log }: Child): Promise<string> {
  const text = stripVTControlCharacters(await readFile(log, 'utf8').catch(() => ''));
  const lines = text.split(/[\r\n]/).flatMap((line) => line.trim() || []);
  return `"${lines.slice(-TAIL_LINES).join(' | ').slice(-TAIL_CHARACTERS)}"`;
}
