import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { startReplay } from '../../../server/recording.ts';
import { CONFIG_MAPS, configMapsIn } from '../../contract/props.ts';
import { claimFlip } from '../../contract/scenarios/claims.ts';
import { captureOf } from '../../contract/stage.ts';
import { Client } from '../../support/client.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { goTo, linkFrom, rowsOf, shows, startBrowser, textOf, textsOf, withoutBrowser } from './browser.ts';
import { checkFaults, LONG_VERB, MARKUP } from './faults.ts';

interface Entry {
  request: { url: string };
  response: { status: number; content: { text: string } };
}

const isOfBindings = ({ request }: Entry): boolean =>
  request.url.includes('/*/apis/apis.kcp.io/v1alpha2/apibindings?limit');

/**
 * Replays the capture in which home accepts a claim and two tenants reject it. One of those gets hostile verbs, and
 * `edit` may change more.
 */
async function replay(t: Test, edit: (entries: Entry[]) => void = () => {}) {
  const har = JSON.parse(await readFile(captureOf(claimFlip), 'utf8'));
  // Without its watches, the capture stays at the state of its first lists.
  const entries: Entry[] = har.log.entries.filter(({ request }: Entry) => !request.url.includes('watch=true'));
  har.log.entries = entries;
  const tenants: { id: string; path: string; state: string }[] = [];
  for (const { response } of entries.filter(isOfBindings)) {
    const list = JSON.parse(response.content.text);
    for (const { metadata, spec } of list.items ?? []) {
      const [claim] = spec.permissionClaims;
      const { 'kcp.io/cluster': id, 'kcp.io/path': path } = metadata.annotations;
      if (path.includes('alpha')) claim.verbs = [LONG_VERB, MARKUP];
      tenants.push({ id, path, state: claim.state });
    }
    response.content.text = JSON.stringify(list);
  }
  edit(entries);
  const dir = await scratchFolder(t);
  await writeFile(join(dir, 'edited.har'), JSON.stringify(har));
  const gateway = await startReplay(
    join(dir, 'edited.har'),
    { listen: '127.0.0.1:0', stateDir: dir },
    { logs: { write() {} } },
  );
  t.teardown(() => gateway.close());

  const named = (name: string) => tenants.find(({ path }) => path.includes(name))!;
  const [home, alpha, gamma] = [named('home'), named('alpha'), named('gamma')];
  const endpoint = `/services/apiexport/${home.path}/widgets`;
  await writeFile(join(dir, 'client'), await gateway.kubeconfig(`${endpoint}/clusters/*`, { name: 'painter' }));
  const client = Client.fromKubeconfig(join(dir, 'client'));
  t.teardown(() => client.close());
  const issue = gateway.kubeconfig.bind(gateway);
  return { gateway, issue, client, endpoint, home, alpha, gamma };
}

await t.test('the console on a capture of kcp', { skip: withoutBrowser }, async (t) => {
  const browser = await startBrowser(t);
  const { gateway, issue, client, endpoint, home, alpha, gamma } = await replay(t);
  await (await client.watch(CONFIG_MAPS)).next();
  await client.request('GET', `${configMapsIn('default')}/private`, { headers: { 'x-kubernetes-cluster': gamma.id } });
  const page = await browser.open(t, await linkFrom(issue, '/'));

  await t.test('watches', async (t) => {
    await goTo(page, 'Watches');
    await shows(t, () => rowsOf(page, 'Watches'), [
      /^wildgate:token:painter configmaps Export widgets (root:\S+ ){3}\d+ (s|min) 1 [\d.]+ k?B 0 ms no$/,
    ]);
  });

  await t.test('refusals', async (t) => {
    await goTo(page, 'Refusals');
    await shows(t, () => textsOf(page.getByRole('article')), [
      new RegExp(
        `^403 get configmaps in ${gamma.path} .* does not grant get on configmaps "private" .* Fix: Check the export's claims`,
      ),
    ]);
  });

  await t.test('exports', async (t) => {
    await page.getByRole('link', { name: 'Export widgets' }).click();
    const row = (path: string, grant: string) => new RegExp(`^${path} \\w+ on \\S+ Ready widgets Bound ${grant}$`);
    const rejected = 'None configmaps The binding rejects the claim\\.';
    await shows(t, () => rowsOf(page, 'Tenants'), [
      row(alpha.path, `${rejected} Unknown verbs grant nothing: ${LONG_VERB}, ${MARKUP} Full widgets\\S+`),
      row(gamma.path, `${rejected} Full widgets\\S+`),
      row(home.path, 'Full widgets\\S+, configmaps'),
    ]);
    await page.getByRole('button', { name: 'Ask the doctor' }).click();
    await shows(
      t,
      () => textOf(page.getByRole('status')),
      /^The doctor cannot run inside a recording, a replay, .* Run wildgate doctor /,
    );
    await goTo(page, 'Exports');
    await shows(t, () => rowsOf(page, 'Exports'), [`widgets ${home.path} 3 widgets.example.wildgate.dev configmaps`]);
  });

  await t.test('in a browser', (t) =>
    checkFaults(t, { browser, url: gateway.url, issue, endpoint, tenants: [gamma.path, alpha.path] }),
  );

  t.strictSame(gateway.report.value.unmatched, [], 'the console has asked for nothing that the capture lacks');

  await t.test('members, when their shard is not ready', async (t) => {
    const { issue, endpoint } = await replay(t, (entries) => {
      const probe = entries.find(({ request }) => request.url.endsWith('/readyz'))!;
      const shards = new Set(entries.filter(isOfBindings).map(({ request }) => new URL(request.url).origin));
      for (const shard of shards)
        entries.push({
          ...probe,
          request: { ...probe.request, url: `${shard}/readyz` },
          response: { ...probe.response, status: 500 },
        });
    });
    const page = await browser.open(t, `${await linkFrom(issue, endpoint)}#members`);
    const down =
      / Unavailable since \S+ \(\d+ s ago\) The server is unavailable: .*500.* No last-known objects are served/;
    await shows(t, () => rowsOf(page, 'Members'), [down, down, down]);
  });
  t.strictSame(browser.problems, []);
});
