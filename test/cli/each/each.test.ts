import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import t, { type Test } from 'tap';
import { reservePort } from '../../../cli/playground/ports.ts';
import { Client } from '../../support/client.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, bind, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import type { Workspace } from '../../support/workspace.ts';
import { backends, startWorld } from '../../support/world.ts';
import { IDLE, isAlive, startEach } from './running.ts';

const WIDGETS = collectionOf(widgets, 'default');
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';

const createWidget = ({ client }: Workspace, name: string, finalizers: string[] = []) =>
  client.create(WIDGETS, { apiVersion: `${widgets.group}/v1`, kind: widgets.kind, metadata: { name, finalizers } });

const started = ({ id, path }: Workspace) => `${id}${path === id ? '' : ` (${path})`} started as process N.`;

function clientOf(t: Test, { kubeconfig }: { kubeconfig: string }): Client {
  const client = Client.fromKubeconfig(kubeconfig);
  t.teardown(() => client.close());
  return client;
}

for (const backend of backends) {
  await t.test(`wildgate each on ${backend}`, async (t) => {
    const world = await startWorld(t, backend);
    const { dir } = world;
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const reserved = await reservePort();
    t.teardown(() => reserved.release());
    const config = { listen: `127.0.0.1:${reserved.port}` };
    const gateway = await startGateway(t, world, config);
    const exported = await createExport(world);
    const { endpoint } = exported;
    await bind(alpha, exported);
    const wildcard = await gateway.client(endpoint);
    await eventually(() => wildcard.get(`/clusters/${alpha.id}${WIDGETS}`));

    await t.test('a copy starts on a join, is confined to its member, and is stopped on a leave', async (t) => {
      const each = await startEach(t, dir, `${endpoint}/flat`, IDLE, '{workspace}', '{port}', '{port}', '{port2}');
      const first = await each.untilStarted(alpha.id);
      const members = await wildcard.watch('/apis/wildgate.dev/v1alpha1/members');
      const bound = bind(beta, exported);
      await members.next(({ object }) => object.metadata.name === beta.id);
      const joinedAt = performance.now();
      const second = await each.untilStarted(beta.id);
      const ms = Math.round(performance.now() - joinedAt);
      // Well above the 2 s that it takes at most on a quiet machine, and below any period at which the gateway polls.
      t.ok(ms < 10_000, `the copy ran ${ms} ms after the join`);
      await bound;

      const [name, port, samePort, otherPort] = second.args;
      t.strictSame([second.workspace, name, samePort], [beta.id, beta.id, port]);
      t.equal(new Set([port, otherPort, first.args[1], first.args[3]].map(Number)).size, 4);
      const modes = await Promise.all([dirname(second.kubeconfig), second.kubeconfig].map((path) => stat(path)));
      t.strictSame(
        modes.map(({ mode }) => mode & 0o777),
        [0o700, 0o600],
      );

      await createWidget(alpha, 'of-alpha');
      const client = clientOf(t, second);
      t.strictSame((await eventually(() => client.get(WIDGETS))).items, []);
      t.equal((await client.at(`${endpoint}/clusters/${alpha.id}`).request('GET', WIDGETS)).status, 403);
      await alpha.client.delete(`${WIDGETS}/of-alpha`);

      await beta.client.delete(`${API_BINDINGS}/${exported.name}`);
      await each.untilReported(`${beta.id} stopped.`);
      await eventually(() => !second.pids.some(isAlive));
      t.strictSame([existsSync(second.kubeconfig), first.pids.every(isAlive)], [false, true]);
      await eventually(async () =>
        (await beta.client.get(API_BINDINGS)).items.every(({ metadata }) => metadata.name !== exported.name),
      );
      await bind(beta, exported);
      await each.untilStarted(beta.id, 2);

      t.equal((await each.stop()).code, 0);
      t.strictSame(each.reports().slice(0, 5), [
        `Running a copy for each member of ${endpoint}.`,
        started(alpha),
        started(beta),
        `${beta.id} stopped.`,
        started(beta),
      ]);
      t.strictSame(await readdir(each.temporary), []);
    });

    await t.test('of two copies for one workspace, one leads', async (t) => {
      const replicas = [await startEach(t, dir, endpoint), await startEach(t, dir, `${endpoint}/clusters/*`)];
      const codes: number[] = [];
      for (const { id } of [alpha, beta])
        for (const each of replicas) {
          const body = { metadata: { name: 'leader' } };
          codes.push((await clientOf(t, await each.untilStarted(id)).request('POST', LEASES, { body })).status);
        }
      t.strictSame(codes, [201, 409, 201, 409]);
    });

    await t.test('one that crashes is restarted after a growing pause, on the same port', async (t) => {
      const crash = 'sleep 1000 & echo "ready $$ $! - - $1"; exit 3';
      const each = await startEach(t, dir, `${endpoint}/clusters/${alpha.path}`, crash, '{port}');
      const third = await each.untilStarted(alpha.id, 3);
      t.strictSame(each.reports().slice(1, 5), [
        started(alpha),
        `${alpha.id} exited with code 3. It starts again in 0.5 s.`,
        started(alpha),
        `${alpha.id} exited with code 3. It starts again in 1 s.`,
      ]);
      const [first] = each.starts(alpha.id);
      t.strictSame([first!.args, each.starts(beta.id)], [third.args, []]);
      await eventually(() => !first!.pids.some(isAlive));
    });

    await t.test('after SIGKILL no process and no token is left', async (t) => {
      const each = await startEach(t, dir, endpoint, `trap '' TERM HUP; ${IDLE}`);
      const copies = [await each.untilStarted(alpha.id), await each.untilStarted(beta.id)];
      await each.stop('SIGKILL');
      await eventually(() => !copies.flatMap(({ pids }) => pids).some(isAlive));
      t.strictSame(await readdir(each.temporary), []);
    });

    await t.test(
      '--when runs a copy until the last object has lost its finalizers, and --max makes members wait',
      async (t) => {
        const each = await startEach(t, dir, `${endpoint} --when Widget --max 1`);
        await createWidget(beta, 'held', ['example.com/clean-up']);
        await each.untilStarted(beta.id);
        await beta.client.delete(`${WIDGETS}/held`);
        await createWidget(alpha, 'next');
        await each.untilReported(`Waiting for room under --max 1: ${alpha.id}.`);
        t.strictSame([each.starts(alpha.id), each.starts(beta.id)[0]!.pids.every(isAlive)], [[], true]);
        await beta.client.patch(`${WIDGETS}/held`, { metadata: { finalizers: null } });
        await each.untilStarted(alpha.id);
        await alpha.client.delete(`${WIDGETS}/next`);
        await each.untilReported(`${alpha.id} stopped.`);
        t.strictSame(each.reports(), [
          `Running a copy for each member of ${endpoint} that has Widget.`,
          started(beta),
          `Waiting for room under --max 1: ${alpha.id}.`,
          `${beta.id} stopped.`,
          started(alpha),
          `${alpha.id} stopped.`,
        ]);
      },
    );

    await t.test('a copy that reads its renewed token runs on, and one that does not is restarted', async (t) => {
      const reading = 'while [ "$WILDGATE_WORKSPACE" = "$1" ] && read -r _ <"$KUBECONFIG"; do sleep 0.1; done &';
      const each = await startEach(t, dir, `${endpoint} --ttl 4s`, `${reading} ${IDLE}`, alpha.id);
      const copy = await each.untilStarted(alpha.id);
      const before = clientOf(t, copy);
      await eventually(async () => (await before.request('GET', WIDGETS)).status === 401);
      const tokenFile = /tokenFile: (.*)/.exec(await readFile(copy.kubeconfig, 'utf8'))![1]!;
      const headers = { authorization: `Bearer ${await readFile(tokenFile, 'utf8')}` };
      t.equal((await before.request('GET', WIDGETS, { headers })).status, 200);
      t.equal((await clientOf(t, copy).request('GET', WIDGETS)).status, 200);
      await each.untilStarted(beta.id, 2);
      t.strictSame(
        each
          .reports()
          .filter((report) => !report.endsWith('started as process N.'))
          .slice(1, 2),
        [`${beta.id} was stopped, since it has not read its renewed token. It starts again in 0.5 s.`],
      );
      t.equal(each.starts(alpha.id).length, 1);
    });

    await t.test('an unknown resource or export is refused at the start', async (t) => {
      const refusalOf = async (line: string) => {
        const { code, stderr } = await wildgateIn(t, dir).run(`each ${line} --state-dir state -- true`);
        return [code, stderr];
      };
      t.strictSame(await refusalOf(`${endpoint} --when wigets`), [
        1,
        `wildgate: --when wigets: this virtual workspace serves no such resource. Did you mean widgets.${widgets.group}?\n`,
      ]);
      t.match(await refusalOf(`${endpoint}x`), [
        1,
        /^wildgate: Cannot follow the members of \S+: There is no such virtual workspace/,
      ]);
    });

    if (backend !== 'fleet') return;
    await t.test('a member that is down while the gateway restarts has not left', async (t) => {
      await Promise.all([createWidget(alpha, 'kept'), createWidget(beta, 'kept')]);
      const [all, when] = [await startEach(t, dir, endpoint), await startEach(t, dir, `${endpoint} --when widgets`)];
      for (const each of [all, when]) for (const { id } of [alpha, beta]) await each.untilStarted(id);
      await beta.cluster!.kill();
      await gateway.close();
      const { logs } = await startGateway(t, world, config);
      const doubts = (path: string) =>
        logs.filter((line) => line.path === `${endpoint}/clusters/${beta.id}${path}` && line.code === 503);
      await eventually(() => doubts('/api').length > 0 && doubts(collectionOf(widgets)).length > 0);

      await alpha.client.delete(`${WIDGETS}/kept`);
      await when.untilReported(`${alpha.id} stopped.`);
      const stops = [all, when].map((each) => each.reports().filter((report) => report.endsWith(' stopped.')));
      t.strictSame(stops, [[], [`${alpha.id} stopped.`]]);
    });
  });
}
