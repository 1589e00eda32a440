import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { stringify } from 'yaml';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { loadSettings } from '../../../config/load.ts';
import { eventually } from '../../support/eventually.ts';
import { startGateway } from '../../support/gateway.ts';
import { type Asked, startScripted } from '../../support/scripted.ts';
import { CONFIG_MAPS, configMap, holds, refused, type Stage } from '../stage.ts';

const inFlat = ({ id }: { id: string }) => `/api/v1/namespaces/${id}--default/configmaps`;

/** Alpha's server is scripted. It stays ready while it holds its answers, since one that is silent would fail them. */
export async function isolatesTenants(t: Test, { world, alpha, beta }: Stage) {
  const scripted = await startScripted(t, [alpha.id]);
  const kubeconfig = join(world.dir, 'isolation.kubeconfig');
  await writeKubeconfig(kubeconfig, [world.home.cluster, scripted.endpoint(alpha.id), beta.cluster]);
  const traffic = { limits: [{ name: 'each-tenant', perSecond: 0.001, burst: 20 }] };
  const client = await (await startGateway(t, world, { kubeconfig, manageFleet: false, traffic })).client('/flat');
  await client.get('/apis');

  const held: Asked[] = [];
  scripted.script = (asked) => held.push(asked);
  const answered: number[] = [];
  const flood = Array.from({ length: 30 }, async () => {
    const answer = await client.request('GET', `${inFlat(alpha)}/none`);
    answered.push(answer.status);
    return answer;
  });
  await eventually(() => answered.length + held.length === 30);
  for (let index = 0; index < 5; index++) await client.create(inFlat(beta), configMap(`calm-${index}`));
  t.ok(answered.length < 30, "beta's writes are done while alpha's requests still hang");

  for (const { serve } of held) serve();
  const [throttled, ...others] = (await Promise.all(flood)).filter(({ status }) => status === 429);
  t.equal(others.length, 9, "only what is over alpha's own burst is refused");
  refused(t, throttled, 429, 'The gateway\'s limit "each-tenant" allows no more of these requests just now.');
  t.equal(throttled.headers['retry-after'], '30');
}

export async function reloadsRules(t: Test, { world, alpha, beta }: Stage) {
  const file = join(world.dir, 'traffic.yaml');
  const write = (traffic: object) => writeFile(file, stringify({ kubeconfig: world.kubeconfig, traffic }));
  const reload = () => loadSettings({ file, flags: {}, env: {} });
  await write({});
  const gateway = await startGateway(t, world, { manageFleet: false }, { reload });
  const client = await gateway.client('/flat', { name: 'collector' });
  const logged = (message: string, count = 1) =>
    eventually(() => gateway.logs.filter(({ msg }) => msg === message)[count - 1]);
  const remove = (name: string) => client.request('DELETE', `${inFlat(alpha)}/${name}`);
  for (const name of ['a', 'b', 'c']) await client.create(inFlat(alpha), configMap(name));

  const breaker = {
    name: 'mass-delete',
    match: { callers: ['wildgate:token:collector'], verbs: ['delete'] },
    requests: 2,
  };
  const faults = [
    { name: 'broken', match: { workspaces: ['beta'], verbs: ['create'] }, status: 500 },
    { name: 'sluggish', match: { workspaces: ['beta'], verbs: ['list'] }, delayMs: 300 },
  ];
  await write({ breakers: [breaker], faults });
  await eventually(async () => (await client.request('GET', inFlat(beta))).headers['x-wildgate-fault']);
  t.same([(await remove('a')).status, (await remove('b')).status], [200, 200]);
  const tripped =
    'The gateway\'s breaker "mass-delete" has tripped on too many of these requests. It stays open until its reset key in the config is changed.';
  refused(t, await remove('c'), 429, tripped);
  t.ok(await holds(alpha, `${CONFIG_MAPS}/c`));

  const failed = await client.request('POST', inFlat(beta), { body: configMap('never') });
  refused(t, failed, 500, 'This failure was injected by the gateway\'s fault rule "broken".');
  t.same([failed.headers['x-wildgate-fault'], await holds(beta, `${CONFIG_MAPS}/never`)], ['broken', false]);
  const started = performance.now();
  t.hasStrict(await client.request('GET', inFlat(beta)), { status: 200, headers: { 'x-wildgate-fault': 'sluggish' } });
  t.ok(performance.now() - started >= 295);

  await write({ breakers: [{ ...breaker, request: 5 }] });
  t.match(await logged('kept the previous traffic rules'), { reason: /traffic\.yaml:\d+.*Did you mean requests/ });
  refused(t, await remove('c'), 429, tripped, 'a bad edit leaves the breaker open');

  await write({ breakers: [{ ...breaker, reset: 1 }] });
  await eventually(async () => (await remove('c')).status === 200);
  t.notOk((await client.request('GET', inFlat(beta))).headers['x-wildgate-fault']);
}
