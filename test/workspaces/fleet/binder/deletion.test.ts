import t from 'tap';
import { systemClock } from '../../../../lib/async/clock.ts';
import { Server } from '../../../../upstream/server.ts';
import { Api } from '../../../../workspaces/fleet/binder/api.ts';
import { propagationOf } from '../../../../workspaces/fleet/binder/deletion.ts';
import { eventually } from '../../../support/eventually.ts';
import { startWorld } from '../../../support/world.ts';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

await t.test(
  'once etcd has compacted a deletion away, its policy is unknown and not taken for cascading',
  async (t) => {
    const extraArgs = ['--etcd-compaction-interval=1s', '--watch-cache=false'];
    const { client } = (await startWorld(t, 'fleet', { tenants: 0, extraArgs })).home;
    const { url: origin, ca, token } = client.target;
    const server = new Server({ origin, basePath: '', ca, token }, { timeoutMs: 30_000 });
    t.teardown(() => server.close());
    const api = new Api(
      { name: 'home', server, basePath: '', healthPath: '', clock: systemClock },
      new AbortController().signal,
    );

    await client.create(CONFIG_MAPS, { metadata: { name: 'held', finalizers: ['example.wildgate.dev/hold'] } });
    await client.delete(`${CONFIG_MAPS}/held`);
    const deleted = await client.get(`${CONFIG_MAPS}/held`);
    const policy = await eventually(async () => {
      const found = await propagationOf(api, { group: '', version: 'v1', resource: 'configmaps' }, deleted);
      return found !== 'cascade' && found;
    });
    t.equal(policy, 'unknown');
  },
);
