import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startKcp } from '../../../cli/playground/kcp.ts';
import { Client } from '../../support/client.ts';
import { scratchFolder } from '../../support/scratch.ts';

const binary = process.env.KCP_BIN ?? '';

await t.test('kcp serves its root workspace on loopback', { skip: !binary && 'KCP_BIN is not set' }, async (t) => {
  const kcp = await startKcp({ binary, dir: await scratchFolder(t) });
  t.teardown(() => kcp.stop());
  const root = Client.fromKubeconfig(kcp.kubeconfig);
  t.teardown(() => root.close());

  const { origin, hostname, pathname } = new URL(kcp.url);
  t.same([hostname, pathname], ['127.0.0.1', '/clusters/root']);
  const shard = await root.get('/apis/core.kcp.io/v1alpha1/shards/root');
  t.match(shard.spec, { baseURL: origin, externalURL: origin, virtualWorkspaceURL: origin });

  await kcp.stop();
  await t.rejects(root.get('/readyz'));
});

await t.test('a kcp that exits early is reported with its log', async (t) => {
  const dir = await scratchFolder(t);
  const failing = join(dir, 'failing');
  writeFileSync(failing, '#!/bin/sh\necho disk full; exit 2\n', { mode: 0o755 });
  await t.rejects(startKcp({ binary: failing, dir }), {
    message: `kcp exited with code 2 before it was ready. Its log ends: "disk full". All of it is in ${dir}/kcp.log.`,
  });
});
