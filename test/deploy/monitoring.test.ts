import { readFile } from 'node:fs/promises';
import t from 'tap';
import { parseSettings } from '../../config/load.ts';
import { CONFIG_MAPS, startScriptedFleet } from '../support/scripted.ts';
import { alerts, dashboardQueries, readDeployed } from './monitoring.ts';

const { client } = await startScriptedFleet(t, ['alpha']);
await client.get(CONFIG_MAPS);
const { body: page } = await client.request<string>('GET', '/metrics');
const served = [...page.matchAll(/^# TYPE (\S+)/gm)].map(([, name]) => name!);

await t.test('every metric that an alert or the dashboard names is served', async (t) => {
  const queries = [...alerts.map(({ expr }) => expr), ...dashboardQueries].join(' ');
  const named = new Set(queries.match(/\b(wildgate|process|nodejs)_\w+/g));
  t.ok(named.size > 15);
  t.same(
    [...named].filter((name) => !served.includes(name.replace(/_bucket$/, ''))),
    [],
  );
});

await t.test("every metric of the gateway's own is in the docs", async (t) => {
  const docs = await readFile(new URL(import.meta.resolve('#package/docs/operating.md')), 'utf8');
  t.same(
    served.filter((name) => name.startsWith('wildgate_') && !docs.includes(`\`${name}\``)),
    [],
  );
});

await t.test('the Pod asks for the watch cache and the budget, and may use twice their size', async (t) => {
  const { watchCacheBytes, budgetBytes, workers } = parseSettings(await readDeployed('wildgate.yaml'));
  const { requests, limits } = (await readDeployed('deployment.yaml')).spec.template.spec.containers[0].resources;
  const bytesOf = (quantity: string) => Number.parseInt(quantity, 10) * 2 ** (quantity.endsWith('Gi') ? 30 : 20);
  t.ok(bytesOf(requests.memory) > workers * (watchCacheBytes + budgetBytes));
  t.ok(bytesOf(limits.memory) >= 2 * workers * (watchCacheBytes + budgetBytes));
});
