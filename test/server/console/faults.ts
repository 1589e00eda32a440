/** What must hold in a browser on any backend: signing in, keeping the reader's place, and saying when it is stale. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { startRelay } from '../../support/relay.ts';
import {
  type Browser,
  goTo,
  type Issue,
  linkFrom,
  overflows,
  PHONE,
  rowsOf,
  shows,
  tableOf,
  textOf,
} from './browser.ts';

export interface Scene {
  browser: Browser;
  url: string;
  issue: Issue;
  /** An export's path, with home's id in it. */
  endpoint: string;
  /** The names of two of its tenants. The second has `LONG_VERB` and `MARKUP` among the verbs of a claim. */
  tenants: [string, string];
}

export const LONG_VERB = 'v'.repeat(600);
export const MARKUP = '<img src=x onerror="document.title=1">';

export const exportPage = (endpoint: string): string => `#export?${new URLSearchParams({ path: endpoint }).toString()}`;

export async function checkFaults(t: Test, scene: Scene): Promise<void> {
  // Most of their time is spent waiting for the page's next update.
  t.jobs = 3;
  await Promise.all([
    t.test('a paused gateway makes the page say that it is out of date', (t) => saysWhenStale(t, scene)),
    t.test('a table keeps its scroll position, focus and selection, and wraps long text', (t) => keepsPlace(t, scene)),
    t.test('two links in two tabs each show their own data, and say whose it is', (t) => keepsTabsApart(t, scene)),
    t.test('a link on another site opens the console', (t) => opensFromElsewhere(t, scene)),
    t.test('a bad link gives a page that says how to get a new one', (t) => explainsBadLinks(t, scene)),
  ]);
}

async function keepsPlace(t: Test, { browser, issue, endpoint }: Scene): Promise<void> {
  const page = await browser.open(t, (await linkFrom(issue, '/')) + exportPage(endpoint));
  const table = tableOf(page, 'Tenants');
  await table.getByText(LONG_VERB).waitFor();
  t.ok(await table.evaluate((frame) => frame.scrollWidth <= frame.clientWidth), 'a verb of 600 characters wraps');
  t.ok((await textOf(table)).includes(MARKUP), "a tenant's markup is text");
  t.equal(await page.locator('img').count(), 0);

  await page.setViewportSize(PHONE);
  t.notOk(await overflows(page), 'on a phone only the table scrolls sideways');
  await table.getByText(LONG_VERB).selectText();
  await table.focus();
  await table.evaluate((frame) => frame.scrollTo(120, 0));
  const place = () =>
    table.evaluate((frame) => ({
      scrolled: frame.scrollLeft,
      isFocused: frame.matches(':focus'),
      selected: String(frame.ownerDocument.getSelection()),
    }));
  const before = await place();
  t.match(before, { scrolled: 120, isFocused: true, selected: LONG_VERB });
  // The name changes in this update, which shows when it has been drawn.
  await page.route('**/console/data?*', async (route) => {
    const update = await (await route.fetch()).json();
    await route.fulfill({ json: { ...update, summary: { ...update.summary, caller: 'updated' } } });
  });
  await page.getByText('as updated').waitFor();
  t.strictSame(await place(), before);
  await page.unrouteAll({ behavior: 'ignoreErrors' });
}

async function opensFromElsewhere(t: Test, { browser, issue, url }: Scene): Promise<void> {
  const link = await linkFrom(issue, '/', { name: 'visitor' });
  const site = createServer((_request, response) =>
    response.setHeader('content-type', 'text/html').end(`<a href="${link}">console</a>`),
  );
  await once(site.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => site.close().closeAllConnections());
  const page = await (await browser.profile(t)).newPage();
  await page.goto(`http://localhost:${(site.address() as AddressInfo).port}`);
  await page.getByRole('link').click();
  const caller = () => textOf(page.locator('.caller'));
  await shows(t, caller, 'as wildgate:token:visitor');
  t.match(page.url(), /\/console\?session=[\da-f]{12}$/, 'the token has left the address bar');
  t.equal(await page.evaluate('document.cookie'), '', 'and no script can read it');
  await page.reload();
  await shows(t, caller, 'as wildgate:token:visitor', 'also after a reload');
  await page.goto(`${url}/console`);
  await shows(t, caller, 'as wildgate:token:visitor', 'and from a bookmark of the bare path');
}

async function explainsBadLinks(t: Test, { browser, issue, url }: Scene): Promise<void> {
  const link = await linkFrom(issue, '/');
  // A good link's cookie must not stand in for a bad link.
  const page = await browser.open(t, link);
  const links = {
    expired: [await linkFrom(issue, '/', { ttlSeconds: -5 }), 'the token has expired'],
    cut: [link.slice(0, -20), 'the token is damaged'],
    'with a bracket after it': [`${link})`, 'the token is damaged'],
    'cut before its token': [`${url}/console?tok`, 'the request has no token or client certificate'],
    "another browser's": [`${url}/console?session=0123456789ab`, 'this browser does not have the token of this page'],
  };
  for (const [title, [bad, why]] of Object.entries(links)) {
    const response = await page.goto(bad!);
    t.strictSame(
      [response?.status(), await textOf(page.locator('h1, pre, .quiet'))],
      [
        401,
        `This link does not open the console wildgate kubeconfig / --read-only --ttl 8h --format console The gateway says: ${why}.`,
      ],
      title,
    );
  }
}

async function saysWhenStale(t: Test, { browser, issue, url }: Scene): Promise<void> {
  const relay = await startRelay(t, url);
  const page = await browser.open(t, `${await linkFrom(issue, '/', { server: relay.url })}#members`);
  const alert = () => textOf(page.getByRole('alert'));
  relay.mute();
  await shows(
    t,
    alert,
    /^This page is out of date\. The gateway has not answered yet\. The last update was at \d\d:\d\d:\d\d\.$/,
  );
  t.equal(await page.getByText('Live', { exact: true }).count(), 0);
  relay.restore();
  await shows(t, alert, '', 'until it answers again');
}

async function keepsTabsApart(t: Test, { browser, issue, endpoint, tenants }: Scene): Promise<void> {
  const profile = await browser.profile(t);
  const path = `${endpoint}/flat`;
  const tabs = [];
  for (const [index, tenant] of tenants.entries()) {
    const link = await linkFrom(issue, path, { name: `tab-${index}`, workspaces: [tenant] });
    tabs.push({ tenant, caller: `wildgate:token:tab-${index}`, page: await browser.open(t, link, profile) });
  }
  for (const { tenant, caller, page } of tabs) {
    await goTo(page, 'Members');
    const members = await eventually(async () => (await rowsOf(page, 'Members')).map((row) => row.split(' ')[0]));
    t.strictSame([await textOf(page.locator('.caller')), members], [`as ${caller}`, [tenant]]);
    t.match(
      await textOf(page.getByRole('note')),
      `This page counts only the requests, refusals and watches of ${caller}, confined to ${path}; workspaces ${tenant}.`,
    );
  }
}
