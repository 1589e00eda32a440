import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { startScripted } from '../../support/scripted.ts';
import { doctor } from './run-doctor.ts';

await t.test('broken contexts and unread inventories are findings, and the other clusters are checked', async (t) => {
  const upstream = await startScripted(t, ['home']);
  await appendFile(upstream.kubeconfig, '  - { name: old, context: { cluster: gone } }\n');
  const path = join(upstream.dir, 'absent');
  const { findings, checked } = await doctor(upstream, '/', {
    contexts: ['*', 'typo'],
    inventory: [{ type: 'folder', path }],
  });
  t.strictSame(
    findings
      .filter(({ code }) => /^(entry|inventory|unreachable)/.test(code))
      .map(({ code, object }) => `${code} ${object}`),
    ['entry-broken entry old', 'entry-broken entry typo', `inventory-unreadable inventory folder in ${path}`],
  );
  t.strictSame(checked[0]?.members, ['home']);
});
