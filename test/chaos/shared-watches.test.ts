/** The watch cache against real API servers: what it costs them, what it selects, and how it rides out their faults. */
import t from 'tap';
import { LEASE, startReplica } from '../clients/painters.ts';
import { gadgets, Widget } from '../clients/painting.ts';
import { testWith } from '../clients/program.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import { allow } from '../support/rbac.ts';
import { about, after, story } from '../support/scripted-clients.ts';
import type { Workspace } from '../support/workspace.ts';
import { startWorld } from '../support/world.ts';
import { Dice } from '../workspaces/sources/model/dice.ts';

const TEMPLATES = '/api/v1/podtemplates';
const template = (name: string) => ({
  metadata: { name },
  template: { spec: { containers: [{ name: 'main', image: 'none' }] } },
});
const createTemplate = ({ client }: Workspace, name: string) =>
  client.create('/api/v1/namespaces/default/podtemplates', template(name));

/** By the server's own count. */
async function openWatches({ client }: Workspace, resource: string): Promise<number> {
  const { body } = await client.request<string>('GET', '/metrics');
  const lines = body.matchAll(RegExp(`^apiserver_longrunning_requests.*resource="${resource}".*WATCH.* (\\d+)$`, 'gm'));
  return [...lines].reduce((sum, [, count]) => sum + Number(count), 0);
}

await t.test('on a fleet', async (t) => {
  const world = await startWorld(t, 'fleet', { tenants: 3 });
  const [alpha, beta, gamma] = world.tenants as [Workspace, Workspace, Workspace];
  const gateway = await startGateway(t, world);

  await t.test('ten equal watches of three members', async (t) => {
    const client = await gateway.client('/', { workspaces: world.tenants.map(({ id }) => id) });
    const counts = () => Promise.all(world.tenants.map((tenant) => openWatches(tenant, 'podtemplates')));
    const before = await counts();
    const lists: KubeObject[] = [];
    for (let count = 0; count < 10; count++) lists.push(await client.get(TEMPLATES));
    const watches = await Promise.all(lists.reverse().map((list) => client.watch(after(TEMPLATES, list))));
    const untilAllSee = (name: string) => Promise.all(watches.map((watch) => watch.next(about(name))));
    for (const tenant of world.tenants) await Promise.all([createTemplate(tenant, tenant.id), untilAllSee(tenant.id)]);
    t.same(
      await counts(),
      before.map((count) => count + 1),
      'take one watch of each',
    );

    // A restarted server takes no watch from before its start. Writes to another resource make sure that this is one.
    await alpha.client.create('/api/v1/namespaces', { metadata: { name: 'later' } });
    await alpha.cluster!.restart();
    await Promise.all([createTemplate(alpha, 'restarted'), untilAllSee('restarted')]);
    const expected = ['alpha', 'beta', 'gamma', 'restarted'].map((name) => `ADDED ${name}`);
    t.same(
      watches.map(story),
      watches.map(() => expected),
      'and go on through the restart of one',
    );
  });

  await t.test('selectors mean in the cache what they mean to the server', async (t) => {
    const client = await gateway.client('/clusters/beta');
    await beta.client.create('/api/v1/namespaces', { metadata: { name: 'other' } });
    const paths = [
      '/api/v1/secrets?',
      '/api/v1/namespaces/other/secrets?',
      ...['colour=red', 'colour!=red', 'colour', '!colour', 'colour in (red,blue),size notin (1)'].map(
        (selector) => `/api/v1/secrets?labelSelector=${encodeURIComponent(selector)}`,
      ),
      ...['metadata.name=s1', 'metadata.namespace!=other', 'type=example.dev/odd'].map(
        (selector) => `/api/v1/secrets?fieldSelector=${selector}`,
      ),
    ];
    const { resourceVersion } = (await beta.client.get('/api/v1/secrets')).metadata;
    const watchAll = (from: Client) =>
      Promise.all(paths.map((path) => from.watch(`${path}&resourceVersion=${resourceVersion}`)));
    const before = await openWatches(beta, 'secrets');
    const [shared, direct] = [await watchAll(client), await watchAll(beta.client)];

    const dice = new Dice(1);
    for (let step = 0; step < 150; step++) {
      const index = dice.below(4);
      const path = `/api/v1/namespaces/${dice.pick(['default', 'other'])}/secrets/s${index}`;
      const labels = { colour: dice.pick(['red', 'blue', undefined]), size: dice.pick(['1', '2']) };
      const type = index % 2 ? 'example.dev/odd' : 'Opaque';
      if (dice.below(5) === 0) await beta.client.request('DELETE', path);
      else
        await beta.client.apply(path, {
          apiVersion: 'v1',
          kind: 'Secret',
          type,
          metadata: { name: `s${index}`, labels },
        });
    }
    const brief = ({ metadata: { namespace, name, resourceVersion, labels } }: KubeObject) =>
      JSON.stringify([namespace, name, resourceVersion, labels]);
    const told = (watches: typeof shared) =>
      watches.map(({ events }) => events.map(({ type, object }) => `${type} ${brief(object)}`));
    const listed = (from: Client, suffix: string) =>
      Promise.all(paths.map(async (path) => (await from.get(path + suffix)).items.map(brief)));
    const truth = await listed(beta.client, '');
    await eventually(async () => String(await listed(client, '&resourceVersion=0')) === String(truth));
    await eventually(() => String(told(shared)) === String(told(direct))).catch(() => {});
    t.same(told(shared), told(direct));
    t.ok(told(shared).every((events) => events.length > 0));
    t.equal(await openWatches(beta, 'secrets'), before + paths.length + 1, 'all were answered from one watch');

    for (const query of ['fieldSelector=spec.none=1', 'labelSelector=not/a/key'])
      t.equal((await client.request('GET', `/api/v1/secrets?resourceVersion=0&${query}`)).status, 400, query);
  });

  await t.test('a user reads from the cache only for as long as the server lets them', async (t) => {
    const subject = { kind: 'User', name: 'ada' } as const;
    const permit = (verbs: string[]) =>
      allow(beta, 'ada', subject, [{ apiGroups: [''], resources: ['podtemplates'], verbs }]);
    const [ada, bob] = await Promise.all(['ada', 'bob'].map((as) => gateway.client('/clusters/beta', { as })));
    const status = async (from: Client) => (await from.request('GET', `${TEMPLATES}?resourceVersion=0`)).status;
    await permit(['list', 'watch']);
    await eventually(async () => (await status(ada!)) === 200);
    const watch = await ada!.watch(after(TEMPLATES, await ada!.get(TEMPLATES)));
    await Promise.all([createTemplate(beta, 'seen'), watch.next(about('seen'))]);
    t.equal(await status(bob!), 403, "another user's copy is not theirs");

    await permit(['create']);
    await eventually(async () => (await ada!.request('GET', TEMPLATES)).status === 403);
    t.equal(await status(ada!), 403);
  });

  await testWith(t, 'controller-runtime', 'is restarted while one of three members is paused', async (t, program) => {
    const claims = [{ resource: 'configmaps' }, { resource: 'events' }];
    const exported = await createExport(world, { kinds: [widgets, gadgets], claims });
    for (const tenant of world.tenants) await bind(tenant, exported);
    const kubeconfig = await gateway.kubeconfig(`${exported.endpoint}/flat`, { whenDown: 'stale' });
    const [red, blue] = await Widget.twins(t, world.tenants, 'twin');
    const green = await Widget.create(t, gamma, 'twin', 'green');
    const first = await startReplica(t, world, program, kubeconfig);
    await Promise.all([red, blue, green].map((widget) => widget.untilPainted()));
    await first.kill();
    // Or the next would first wait for the Lease to run out.
    await world.home.client.delete(LEASE);

    const pid = gamma.cluster!.apiServer()!.pid!;
    const resume = () => void process.kill(pid, 'SIGCONT');
    process.kill(pid, 'SIGSTOP');
    t.teardown(resume);
    await Promise.all([red.recolour('pink'), blue.recolour('teal')]);
    const startedAt = performance.now();
    const replica = await startReplica(t, world, program, kubeconfig);
    await Promise.all([red.untilPainted(), blue.untilPainted()]);
    const seconds = (performance.now() - startedAt) / 1000;
    t.comment(`${seconds.toFixed(1)} s`);
    // It takes under 10 s on a quiet machine. Waiting for the paused member would take a list's timeout of 30 s.
    t.ok(seconds < 25, `it reconciles the other two without waiting for it (${seconds} s)`);
    t.match(await replica.output(), /^cached Widget gamma--default\/twin$/m, "and still has the paused one's objects");

    resume();
    await green.recolour('lime');
    await green.untilPainted();
    t.notMatch(await replica.output(), /^evicted /m, 'nothing seemed deleted, then or once it was back');
  });
});
