// Prometheus Operator, as a copy for each tenant. No Pod runs, so the result is what a Prometheus would be started with.
import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { parse } from 'yaml';
import { eventually } from '../support/eventually.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { addNamespace, core, createSoon } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('prometheus-operator');

const MONITORING = '/apis/monitoring.coreos.com/v1/namespaces/shop';
const STATEFUL_SET = '/apis/apps/v1/namespaces/shop/statefulsets/prometheus-main';

const object = (kind: string, name: string, spec: object) => ({
  apiVersion: 'monitoring.coreos.com/v1',
  kind,
  metadata: { name },
  spec,
});

async function addMonitoring(tenant: Workspace): Promise<void> {
  await addNamespace(tenant, 'shop');
  const stringData = { user: 'scraper', password: markOf(tenant) };
  await tenant.client.create(core('secrets', 'shop'), { metadata: { name: 'login' }, stringData });
  const basicAuth = { username: { name: 'login', key: 'user' }, password: { name: 'login', key: 'password' } };
  const monitor = { selector: {}, endpoints: [{ port: 'metrics', basicAuth }] };
  await createSoon(tenant, `${MONITORING}/servicemonitors`, object('ServiceMonitor', 'web', monitor));
  const groups = [{ name: 'web', rules: [{ alert: 'Down', expr: 'up == 0', labels: { team: markOf(tenant) } }] }];
  await createSoon(tenant, `${MONITORING}/prometheusrules`, object('PrometheusRule', 'web', { groups }));
  const everything = {
    serviceMonitorSelector: {},
    serviceMonitorNamespaceSelector: {},
    ruleSelector: {},
    ruleNamespaceSelector: {},
  };
  await createSoon(tenant, `${MONITORING}/prometheuses`, object('Prometheus', 'main', everything));
}

const jobsOf = ({ client }: Workspace) =>
  eventually(async () => {
    const { data } = await client.get(`${core('secrets', 'shop')}/prometheus-main`);
    const jobs = parse(gunzipSync(Buffer.from(data['prometheus.yaml.gz'], 'base64')).toString()).scrape_configs;
    return jobs.length > 0 && jobs;
  });

// kcp has no StatefulSets.
if (!backends.includes('fleet')) t.plan(0, 'needs a fleet');
else
  await t.test('Prometheus Operator', async (t) => {
    const stage = await publishTo(t, 'fleet', 'prometheus-operator', `-f ${manifests}`);
    const { tenants } = stage;
    t.equal(stage.choice, 'each');
    const strays = await stage.watchForStrays();

    for (const tenant of tenants) {
      await addMonitoring(tenant);
      const flags = [`--web.listen-address=:${await freePort(t)}`];
      await stage.startPod('prometheus-operator', { program: program('prometheus-operator'), tenant, flags });
    }

    await t.test("a Prometheus that selects everything gets its own tenant's monitors and rules alone", async (t) => {
      for (const tenant of tenants) {
        const jobs = (await jobsOf(tenant)).map(({ job_name, basic_auth, kubernetes_sd_configs }) => [
          job_name,
          basic_auth.password,
          kubernetes_sd_configs[0].namespaces.names,
        ]);
        t.strictSame(jobs, [['serviceMonitor/shop/web/0', markOf(tenant), ['shop']]]);
        const rules = `${core('configmaps', 'shop')}/prometheus-main-rulefiles-0`;
        const { data } = await untilObject(tenant.client, rules, ({ data }) => data);
        const teams = Object.values<string>(data).map((text) => parse(text).groups[0].rules[0].labels.team);
        t.strictSame(teams, [markOf(tenant)]);
      }
    });

    await t.test('its StatefulSet is in the tenant, and follows a change', async (t) => {
      const [alpha, beta] = tenants;
      await alpha.client.patch(`${MONITORING}/prometheuses/main`, { spec: { replicas: 2 } });
      for (const [{ client }, replicas] of [[alpha, 2] as const, [beta, 1] as const]) {
        const { metadata } = await untilObject(client, STATEFUL_SET, ({ spec }) => spec.replicas === replicas);
        const prometheus = await untilObject(client, `${MONITORING}/prometheuses/main`, ({ status }) =>
          status?.conditions?.some(({ type, status }) => type === 'Reconciled' && status === 'True'),
        );
        t.equal(metadata.ownerReferences[0].uid, prometheus.metadata.uid);
      }
    });

    t.strictSame(await strays(), []);
  });
