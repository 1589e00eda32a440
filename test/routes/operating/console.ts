import { chromium, type Page } from 'playwright-core';
import type { Test } from 'tap';
import { findOnPath } from '../../../cli/playground/binaries.ts';
import type { ClientOptions } from '../../../server/client-config.ts';
import { Client } from '../../support/client.ts';
import { PATIENCE_MS } from '../../support/eventually.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { NO_TOKEN } from '../../support/messages.ts';
import { refused, type Stage } from '../stage.ts';

/** Beta has written this among the verbs of a claim. */
export const MARKUP = '<img src=x onerror="document.title=1">';

const executablePath = findOnPath('chromium') ?? findOnPath('chromium-browser') ?? findOnPath('google-chrome');

/** A user without a browser is told so. CI has one. */
export const withoutBrowser = !executablePath && !process.env.CI && 'needs chromium on PATH';

const OFFLINE = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];

const rowsOf = async (page: Page, section: string): Promise<string[]> =>
  (await page.locator(`${section} tr`).allInnerTexts()).map((row) => row.replace(/\s+/g, ' ').trim());

export async function showsTheConsole(t: Test, { gateway, endpoint, wildcard, alpha, beta }: Stage) {
  const browser = await chromium.launch({ executablePath: executablePath ?? 'chromium', args: OFFLINE });
  t.teardown(() => browser.close());
  const problems: string[] = [];
  async function open(path: string, options: ClientOptions = {}): Promise<Page> {
    const page = await (await browser.newContext({ ignoreHTTPSErrors: true })).newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
    await page.goto((await gateway.issue(path, { readOnly: true, format: 'console', ...options })).trim());
    return page;
  }
  const shard = await gateway.client(`${endpoint}/flat`, { name: 'painter', shard: { index: 0, count: 3 } });
  const watch = await shard.watch(collectionOf(widgets));
  const section = `[data-workspace="${endpoint}"]`;

  const page = await open('/');
  t.equal(page.url(), `${gateway.url}/console`, 'the token has left the address bar');
  const rows = await rowsOf(page, section);
  t.match(rows[0], /^Member Health Labels apibindings.apis.kcp.io configmaps widgets/);
  t.match(
    rows.find((row) => row.startsWith(alpha.path)),
    /Ready role=canary get, list, watch widgets not granted all verbs$/,
  );
  t.ok(rows.find((row) => row.startsWith(beta.path))?.includes(MARKUP), "a tenant's markup is shown as text");
  t.same([await page.locator('img').count(), await page.title()], [0, 'wildgate']);
  t.same(
    rows.filter((row) => /^\d\/3 /.test(row)),
    [`0/3 1 ${alpha.path}`, `1/3 none ${beta.path}`, '2/3 none'],
  );
  t.ok((await rowsOf(page, '#watches')).includes(`wildgate:token:painter ${endpoint} widgets.${widgets.group} all 1`));

  watch.close();
  await page.locator('#watches', { hasText: 'painter' }).waitFor({ state: 'detached' });
  t.pass('the page follows the gateway without a reload');

  const namesake = await gateway.client(`${endpoint}/flat`, { name: 'tenant', workspaces: [beta.path] });
  await namesake.watch(collectionOf(widgets, `${beta.id}--default`));
  const own = await open(`${endpoint}/flat`, { name: 'tenant', workspaces: [alpha.path] });
  t.equal(await own.locator('[data-workspace]').count(), 1, 'a confined token sees one virtual workspace');
  t.notOk((await own.content()).includes(beta.id), 'and no other tenant');
  t.match(await own.locator('#activity').innerText(), /: 0 requests/, "and nobody else's requests");
  await (await gateway.client(`${endpoint}/flat`, { name: 'tenant', workspaces: [alpha.path] })).request(
    'GET',
    '/api/v1/secrets/%2e%2e',
  );
  await own.locator('#activity rect.errors').waitFor();
  t.match(await own.locator('#activity').innerText(), /1 requests, 1 errors/);
  t.same(problems, []);

  const stranger = new Client({ url: gateway.url, ca: wildcard.target.ca });
  t.teardown(() => stranger.close());
  refused(t, await stranger.request('GET', '/console'), 401, NO_TOKEN);
  const headers = { cookie: `__Secure-wildgate=${wildcard.target.token}` };
  refused(t, await stranger.request('GET', '/api', { headers }), 401, NO_TOKEN, 'the cookie opens nothing else');
}
