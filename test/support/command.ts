import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Test } from 'tap';
import { eventually } from './eventually.ts';

const MAIN = fileURLToPath(new URL(`../../cli/main${extname(import.meta.url)}`, import.meta.url));

export type Wildgate = ReturnType<typeof wildgateIn>;
export type Variables = Record<string, string | undefined>;

/** The real command, as a child process whose working and home folder is `dir`. It inherits no variable but PATH. */
export function wildgateIn(t: Pick<Test, 'teardown'>, dir: string, program = [process.execPath, MAIN]) {
  /** A line is split at spaces. */
  function start(line: string | string[], variables: Variables = {}) {
    const [command, ...args] = [...program, ...(Array.isArray(line) ? line : line.split(' '))];
    const child = spawn(command!, args, { cwd: dir, env: { PATH: process.env.PATH, HOME: dir, ...variables } });
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const)
      child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
    let over = false;
    const ended = once(child, 'close').then(([code]) => {
      over = true;
      return { code: code as number | null, ...output };
    });
    const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
      child.kill(signal);
      return ended;
    };
    t.teardown(() => stop('SIGKILL'));

    async function untilPrinted(pattern: RegExp, timeoutMs?: number): Promise<RegExpExecArray> {
      await eventually(() => over || pattern.test(output.stdout), { timeoutMs });
      const match = pattern.exec(output.stdout);
      if (!match) throw new Error(`It ended without printing ${pattern}: ${output.stderr}`);
      return match;
    }
    return { pid: child.pid!, output, ended, stop, untilPrinted };
  }

  return {
    start,
    run: (line: string | string[], variables?: Variables) => start(line, variables).ended,

    /** Runs a command that must succeed, and gives its output. */
    async output(line: string | string[], variables?: Variables): Promise<string> {
      const { code, stdout, stderr } = await start(line, variables).ended;
      if (code !== 0) throw new Error(`wildgate ${String(line)} exited with ${code}: ${stderr}`);
      return stdout;
    },

    /** Starts `serve`, on a free port unless told otherwise, and waits until it listens. */
    async serve(line: string, variables?: Variables) {
      const running = start(`serve ${line}`.trim(), { WILDGATE_LISTEN: '127.0.0.1:0', ...variables });
      const [, url] = await running.untilPrinted(/listening on (https:[^"]+)/);
      return { ...running, url: url! };
    },
  };
}

/** A kubeconfig with these contexts, all for one server. */
export function kubeconfigFor(server: string, contexts = ['home']): string {
  return JSON.stringify({
    'current-context': contexts[0],
    clusters: [{ name: 'only', cluster: { server } }],
    contexts: contexts.map((name) => ({ name, context: { cluster: 'only' } })),
  });
}

/** For tests that need `serve` to start but no cluster: writes `stub.kubeconfig`, for a server that has only a version. */
export async function startStubUpstream(t: Pick<Test, 'teardown'>, dir: string): Promise<string> {
  const server = createServer((_request, response) =>
    response.setHeader('content-type', 'application/json').end('{"gitVersion":"v1.34.0"}'),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await writeFile(join(dir, 'stub.kubeconfig'), kubeconfigFor(url));
  return url;
}
