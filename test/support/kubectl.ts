import { execFile, spawn } from 'node:child_process';
import { promisify } from 'node:util';
import type { Test } from 'tap';
import { PATIENCE_MS } from './eventually.ts';
import { scratchFolder } from './scratch.ts';
import type { World } from './world.ts';

/** Command lines are split at spaces. */
export interface Kubectl {
  /** Runs to its end, with `input` as JSON on its standard input, and gives its output. */
  (line: string, input?: object): Promise<string>;
  /** Runs until the test ends. `output` gives all that it has printed so far. */
  start(t: Pick<Test, 'teardown'>, line: string): { output: () => string };
}

/** A real kubectl with an empty discovery cache of its own. */
export async function kubectlOn(
  t: Pick<Test, 'teardown'>,
  { binaries }: Pick<World, 'binaries'>,
  kubeconfig: string,
  variables: Record<string, string> = {},
): Promise<Kubectl> {
  const env = { ...process.env, KUBECONFIG: kubeconfig, KUBECACHEDIR: await scratchFolder(t), ...variables };
  const run = async (line: string, input?: object) => {
    const running = promisify(execFile)(binaries.kubectl, line.split(' '), { env, timeout: PATIENCE_MS });
    running.child.stdin?.end(input && JSON.stringify(input));
    return (await running).stdout;
  };
  const start: Kubectl['start'] = (t, line) => {
    const child = spawn(binaries.kubectl, line.split(' '), { env });
    t.teardown(() => child.kill('SIGKILL'));
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    return { output: () => output };
  };
  return Object.assign(run, { start });
}
