import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { Test } from 'tap';
import type { Wildgate } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { scratchFolder } from '../support/scratch.ts';

/** Checks that each example of an installed `wildgate` loads its client and sends a request with it. */
export async function checkExamples(t: Test, wildgate: Wildgate, command: string, env = {}): Promise<void> {
  const tokens = new Set<string | undefined>();
  const server = createServer((request) => tokens.add(request.headers.authorization));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const KUBECONFIG = join(await scratchFolder(t), 'kubeconfig');

  for (const name of ['widget', 'space-request', 'initializer', 'terminator']) {
    const kubeconfig = {
      'current-context': name,
      clusters: [{ name, cluster: { server: url, 'insecure-skip-tls-verify': true } }],
      users: [{ name, user: { token: name } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
    };
    await writeFile(KUBECONFIG, JSON.stringify(kubeconfig));
    const example = wildgate.start(`${command} ${name}`, { ...env, KUBECONFIG });
    await eventually(() => tokens.has(`Bearer ${name}`) || example.output.stderr);
    t.ok(tokens.has(`Bearer ${name}`), `the ${name} example calls its server`, example.output);
    await example.stop('SIGKILL');
  }
}
