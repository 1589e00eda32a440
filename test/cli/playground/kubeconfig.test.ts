import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import t from 'tap';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { scratchFolder } from '../../support/scratch.ts';

const cluster = (name: string) => ({ name, url: `https://${name}.test`, ca: `${name} ca`, token: `${name} token` });

await t.test('a private kubeconfig has a context for each cluster, and the first is current', async (t) => {
  const file = join(await scratchFolder(t), 'new', 'kubeconfig');
  await writeKubeconfig(file, [cluster('replaced')]);
  await writeKubeconfig(file, [cluster('home'), cluster('no')]);

  const kubeconfig = new KubeConfig();
  kubeconfig.loadFromFile(file);
  t.same(
    kubeconfig.getContexts().map(({ name }) => name),
    ['home', 'no'],
  );
  t.hasStrict(kubeconfig.getCurrentCluster(), { server: 'https://home.test', caData: btoa('home ca') });
  t.hasStrict(kubeconfig.getCurrentUser(), { token: 'home token' });
  t.match(readFileSync(file, 'utf8'), 'name: "no"', 'kubectl would read a bare no as false');
  t.equal(statSync(file).mode & 0o777, 0o600);
  t.same(readdirSync(dirname(file)), ['kubeconfig']);
});
