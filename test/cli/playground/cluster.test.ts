import { join } from 'node:path';
import t from 'tap';
import { findBinaries } from '../../../cli/playground/binaries.ts';
import { startCluster } from '../../../cli/playground/cluster.ts';
import { issueClient } from '../../../server/certificates.ts';
import { Client, type Target } from '../../support/client.ts';
import { rejectionOf } from '../../support/messages.ts';
import { scratchFolder } from '../../support/scratch.ts';

const DEFAULT = '/api/v1/namespaces/default';
const binaries = await findBinaries();

await t.test('a cluster', async (t) => {
  const dir = await scratchFolder(t);
  let cluster = await startCluster({ name: 'one', dir, binaries });
  t.teardown(() => cluster.stop());

  function connect(credentials: Partial<Target>): Client {
    const client = new Client({ url: cluster.url, ca: cluster.ca, ...credentials });
    t.teardown(() => client.close());
    return client;
  }
  async function userOf(client: Client) {
    return (await client.create('/apis/authentication.k8s.io/v1/selfsubjectreviews', {})).status?.userInfo;
  }
  const admin = connect({ token: cluster.token });

  await t.test('knows its administrator by token and by certificate', async (t) => {
    const administrator = { username: 'admin', groups: ['system:masters', 'system:authenticated'] };
    t.hasStrict(await userOf(admin), administrator);
    t.hasStrict(await userOf(connect(cluster.clientCertificate)), administrator);
  });

  await t.test('holds other users to RBAC', async (t) => {
    const ada = connect(await issueClient(cluster.authority, 'ada', ['ops']));
    t.hasStrict(await userOf(ada), { username: 'ada', groups: ['ops', 'system:authenticated'] });
    await t.rejects(ada.get(`${DEFAULT}/secrets`), { status: 403 });
  });

  await t.test('signs and accepts service account tokens', async (t) => {
    await admin.create(`${DEFAULT}/serviceaccounts`, { metadata: { name: 'robot' } });
    const { status } = await admin.create(`${DEFAULT}/serviceaccounts/robot/token`, { spec: {} });
    t.hasStrict(await userOf(connect({ token: String(status?.token) })), {
      username: 'system:serviceaccount:default:robot',
    });
  });

  await t.test('takes Pods although no controller manager runs', async (t) => {
    const pod = { metadata: { name: 'pod' }, spec: { containers: [{ name: 'main', image: 'none' }] } };
    t.equal((await admin.create(`${DEFAULT}/pods`, pod)).status?.phase, 'Pending');
  });

  await t.test('serves a watch that names no resource version on a quiet resource', async (t) => {
    const watch = await admin.watch(`${DEFAULT}/secrets`);
    await admin.create(`${DEFAULT}/secrets`, { metadata: { name: 'first' } });
    t.hasStrict(await watch.next(), { type: 'ADDED', object: { metadata: { name: 'first' } } });
    watch.close();
  });

  await t.test('comes back from a crash at the same address with the same data', async (t) => {
    const before = await admin.create(`${DEFAULT}/configmaps`, { metadata: { name: 'kept' } });
    await cluster.kill();
    await t.rejects(connect({ token: cluster.token }).get('/readyz'), { code: 'ECONNREFUSED' });
    await cluster.restart();
    t.equal((await admin.get(`${DEFAULT}/configmaps/kept`)).metadata.uid, before.metadata.uid);
  });

  await t.test('stays down once stopped, and a new one in its folder has its data', async (t) => {
    await cluster.stop();
    await t.rejects(connect({ token: cluster.token }).get('/readyz'), { code: 'ECONNREFUSED' });
    t.equal(
      await rejectionOf(cluster.restart()),
      'Cluster one has been stopped, so it cannot restart. Start a new one.',
    );

    cluster = await startCluster({ name: 'one', dir, binaries });
    await t.resolves(connect({ token: cluster.token }).get(`${DEFAULT}/configmaps/kept`));
  });
});

await t.test('an API server that exits early is reported in one paragraph with its log', async (t) => {
  const dir = await scratchFolder(t);
  const failure = await startCluster({ name: 'odd', dir, binaries, extraArgs: ['--no-such-flag'] }).catch(String);
  t.match(
    failure,
    /kube-apiserver of cluster odd exited with code 1 before it was ready.*unknown flag: --no-such-flag/,
  );
  t.match(failure, join(dir, 'kube-apiserver.log'));
  t.notMatch(failure, '\n');
});

await t.test('an etcd that cannot run is named as the cause', async (t) => {
  const dir = await scratchFolder(t);
  const starting = startCluster({ name: 'odd', dir, binaries: { ...binaries, etcd: join(dir, 'missing') } });
  await t.rejects(starting, /The etcd of cluster odd exited.*missing.*etcd\.log/);
});

await t.test('starting can be given up', async (t) => {
  const starting = startCluster({
    name: 'late',
    dir: await scratchFolder(t),
    binaries,
    signal: AbortSignal.timeout(100),
  });
  await t.rejects(starting, { name: 'TimeoutError' });
});
