import type { Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { startGateway } from '../../support/gateway.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { allow } from '../../support/rbac.ts';
import { refused, type Stage } from '../stage.ts';

export async function exportsMetrics(t: Test, { world, endpoint, alpha, beta }: Stage) {
  const traffic = { limits: [{ name: 'once', match: { verbs: ['delete'] }, perSecond: 0.001 }] };
  const gateway = await startGateway(t, world, { manageFleet: false, traffic });
  const [operator, client] = [await gateway.client('/'), await gateway.client(`${endpoint}/flat`)];
  const inAlpha = collectionOf(widgets, `${alpha.id}--default`);

  await client.get(collectionOf(widgets));
  await client.request('GET', `/api/v1/namespaces/${alpha.id}--default/secrets/x`);
  await client.request('DELETE', `${inAlpha}/none`);
  await client.request('DELETE', `${inAlpha}/none`);
  await client.request('GET', `${collectionOf(widgets)}?continue=damaged`);
  await (await client.watch(`${collectionOf(widgets)}?resourceVersion=5`)).ended;
  await client.watch(collectionOf(widgets));

  const { body: text, headers } = await operator.request<string>('GET', '/metrics');
  t.equal(headers['content-type'], 'text/plain; version=0.0.4; charset=utf-8');
  const flat = 'endpoint="apiexport",view="flat"';
  for (const line of [
    `wildgate_requests_total{${flat},verb="list",code="200"} 1`,
    `wildgate_requests_total{${flat},verb="delete",code="429"} 1`,
    `wildgate_request_duration_seconds_count{${flat},verb="delete"} 2`,
    'wildgate_denials_total{reason="forbidden"} 1',
    'wildgate_expired_total{cause="version"} 2',
    'wildgate_traffic_rule_hits_total{type="limit",rule="once"} 1',
    'wildgate_open_streams{endpoint="apiexport",type="watch"} 1',
    'wildgate_members{endpoint="apiexport",ready="True"} 2',
  ]) {
    t.ok(text.split('\n').includes(line), line);
  }
  t.match(text, /^process_resident_memory_bytes \d+$/m);
  t.notOk(
    [alpha.id, beta.id, 'widgets'].some((name) => text.includes(name)),
    'no label names a workspace or a resource',
  );

  const forbidden =
    "Forbidden: metrics need a token for / with no other confinement, or the right to get /metrics in the kubeconfig's current context.";
  refused(t, await client.at('/').request('GET', '/metrics'), 403, forbidden);
  const scraper = await gateway.client('/', { as: 'prometheus' });
  refused(t, await scraper.request('GET', '/metrics'), 403, forbidden);
  if (world.backend !== 'fleet') return;
  await allow(world.home, 'scrape', { kind: 'User', name: 'prometheus' }, [
    { nonResourceURLs: ['/metrics'], verbs: ['get'] },
  ]);
  t.match((await eventually(() => scraper.get('/metrics'))) as unknown, /wildgate_requests_total/);
}
