import { copyFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { reservePort } from '../../cli/playground/ports.ts';
import { alerts, dashboardQueries, deployFile, readDeployed } from '../deploy/monitoring.ts';
import { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { CONFIG_MAPS, startScriptedFleet } from '../support/scripted.ts';
import { testWith } from './program.ts';

interface Rule {
  name: string;
  health: string;
  state: string;
}

await testWith(t, 'prometheus', "runs deploy/'s scrape job, alerts and dashboard queries", async (t, prometheus) => {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['alpha', 'beta'], {
    externalUrl: 'https://wildgate.wildgate.svc',
    traffic: { breakers: [{ name: 'lists', match: { verbs: ['list'] }, requests: 1, windowSeconds: 600 }] },
  });
  const { host } = new URL(/https:.*/.exec(String(gateway.logs.find(({ host }) => host)?.msg))![0]);
  const local = new Client({ ...client.target, url: `https://${host}` });
  t.teardown(() => local.close());
  upstream.unready.add('beta');
  await local.watch(CONFIG_MAPS);
  await (await local.watch(`${CONFIG_MAPS}?resourceVersion=5`)).ended;

  // No Pod runs here, so the job gets the gateway's address in place of its discovery.
  const { dir } = upstream;
  const config = await readDeployed('monitoring/prometheus.yaml');
  Object.assign(config.scrape_configs[0], { kubernetes_sd_configs: [], static_configs: [{ targets: [host] }] });
  config.global = { scrape_interval: '1s', evaluation_interval: '1s' };
  await writeFile(join(dir, 'prometheus.yaml'), stringify(config).replaceAll('/etc/prometheus/wildgate', dir));
  await copyFile(deployFile('monitoring/alerts.yaml'), join(dir, 'alerts.yaml'));
  const { stringData } = parse(await gateway.issue('/', { readOnly: true, format: 'secret' }));
  for (const name of ['token', 'ca.crt']) await writeFile(join(dir, name), stringData[name]);

  const { port } = await reservePort();
  const flags = [`--config.file=${dir}/prometheus.yaml`, `--storage.tsdb.path=${dir}/data`];
  await prometheus.start('', ...flags, `--web.listen-address=127.0.0.1:${port}`);
  const ask = async <Data>(path: string) =>
    ((await (await fetch(`http://127.0.0.1:${port}/api/v1/${path}`)).json()) as { data: Data }).data;

  const expected = ['WildgateMembersNotReady', 'WildgateBreakerOpen'];
  const rules = await eventually(async () => {
    await local.request('GET', `/clusters/alpha${CONFIG_MAPS}`);
    const { rules } = (await ask<{ groups: { rules: Rule[] }[] }>('rules')).groups[0]!;
    const active = rules.filter(({ state }) => state !== 'inactive').map(({ name }) => name);
    return expected.every((name) => active.includes(name)) && !active.includes('WildgateDown') && rules;
  });
  t.same(
    rules.map(({ name, health }) => [name, health]),
    alerts.map(({ alert }) => [alert, 'ok']),
  );
  for (const query of dashboardQueries) {
    const { result } = await ask<{ result: unknown[] }>(`query?${new URLSearchParams({ query })}`);
    t.ok(result.length > 0, query);
  }
});
