import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { parse } from 'yaml';
import { Client } from '../support/client.ts';

/** Checks that an installed gateway serves the console with its libraries. `kubeconfig` is one that it has printed. */
export async function checkConsole(t: Test, kubeconfig: string, packageFolder: string): Promise<void> {
  const { clusters, users } = parse(kubeconfig);
  const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
  const client = new Client({ url: new URL(server).origin, ca: atob(ca), token: users[0].user.token });
  const { status, body } = await client.request<string>('GET', '/console').finally(() => client.close());
  t.strictSame([status, /<script type="module">.*u-wrap/s.test(body)], [200, true], 'the console has its script');
  const notices = await readFile(join(packageFolder, 'dist/server/console/bundle/THIRD-PARTY-NOTICES.txt'), 'utf8');
  t.strictSame(notices.match(/^\w+(?= \S+ \(MIT\)$)/gm), ['preact', 'uplot']);
}
