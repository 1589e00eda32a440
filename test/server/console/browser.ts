/** A browser for the console's tests. What is passed to `evaluate` runs in the page. */
import axe from 'axe-core';
import { type BrowserContext, chromium, type Locator, type Page } from 'playwright-core';
import type { Test } from 'tap';
import { findOnPath } from '../../../cli/playground/binaries.ts';
import type { ClientOptions } from '../../../server/client-config.ts';
import { eventually, PATIENCE_MS } from '../../support/eventually.ts';

const executablePath = findOnPath('chromium') ?? findOnPath('chromium-browser') ?? findOnPath('google-chrome');

/** A user without a browser is told so. CI has one. */
export const withoutBrowser = !executablePath && !process.env.CI && 'needs chromium on PATH';

const OFFLINE = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];

export const PHONE = { width: 360, height: 740 };
export const DESKTOP = { width: 1280, height: 800 };

export type Browser = Awaited<ReturnType<typeof startBrowser>>;
export type Issue = (path: string, options?: ClientOptions) => Promise<string>;

export const linkFrom = async (issue: Issue, path: string, options?: ClientOptions): Promise<string> =>
  (await issue(path, { readOnly: true, format: 'console', ...options })).trim();

export async function startBrowser(t: Pick<Test, 'teardown'>) {
  const browser = await chromium.launch({ executablePath: executablePath ?? 'chromium', args: OFFLINE });
  t.teardown(() => browser.close());
  /** Errors of any page's script, and what its content security policy has blocked. */
  const problems: string[] = [];

  /** Like a new user's profile: it has no cookies. */
  async function profile(test: Pick<Test, 'teardown'>): Promise<BrowserContext> {
    const context = await browser.newContext({ ignoreHTTPSErrors: true, viewport: DESKTOP });
    test.teardown(() => context.close());
    context.setDefaultTimeout(PATIENCE_MS);
    context.on('weberror', (error) => problems.push(String(error.error())));
    context.on('console', (message) => {
      if (message.type() === 'error' && !message.text().startsWith('Failed to load')) problems.push(message.text());
    });
    return context;
  }

  /** Opens a link, with a fragment such as `#members` if need be, and waits for the first update. */
  async function open(test: Pick<Test, 'teardown'>, link: string, context?: BrowserContext): Promise<Page> {
    const page = await (context ?? (await profile(test))).newPage();
    await page.goto(link);
    await page.getByText('Live', { exact: true }).waitFor();
    return page;
  }
  return { profile, open, problems };
}

export const textsOf = async (locator: Locator): Promise<string[]> =>
  (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());

export const textOf = async (locator: Locator): Promise<string> => (await textsOf(locator)).join(' ');

export const tableOf = (page: Page, label: string): Locator => page.getByRole('group', { name: label, exact: true });

export const rowsOf = (page: Page, label: string): Promise<string[]> =>
  textsOf(tableOf(page, label).locator('tbody tr'));

/** Waits until what `read` gives matches, and then asserts that, so that a failure shows the difference. */
export async function shows(
  t: Test,
  read: () => Promise<string | string[]>,
  expected: string | RegExp | (string | RegExp)[],
  title?: string,
): Promise<void> {
  const wanted = [expected].flat();
  let seen: string[] = [];
  const fits = (text: string, index: number): boolean => {
    const each = wanted[index];
    return each instanceof RegExp ? each.test(text) : each === text;
  };
  const matches = async () => (seen = [await read()].flat()).length === wanted.length && seen.every(fits);
  await eventually(matches).catch(() => {});
  t.strictSame(
    seen.map((text, index) => (fits(text, index) ? wanted[index] : text)),
    wanted,
    title,
  );
}

export async function goTo(page: Page, tab: string): Promise<void> {
  await page.getByRole('navigation', { name: 'Tabs' }).getByRole('link', { name: tab }).click();
  await page.locator('[aria-current]', { hasText: tab }).waitFor();
  await page.getByText('Loading…').waitFor({ state: 'detached' });
}

/** Whether the page itself scrolls sideways. */
export const overflows = (page: Page): Promise<boolean> =>
  page.evaluate('document.documentElement.scrollWidth > document.documentElement.clientWidth');

/** What axe finds in the page as it is now, at both widths and in both colour schemes. */
export async function violationsOf(page: Page): Promise<string[]> {
  if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe.source);
  const found: string[] = [];
  for (const size of [PHONE, DESKTOP]) {
    await page.setViewportSize(size);
    for (const colorScheme of ['dark', 'light'] as const) {
      await page.emulateMedia({ colorScheme });
      // The scheme changes nothing but colours.
      const options = {
        resultTypes: ['violations'],
        runOnly: colorScheme === 'dark' ? ['color-contrast', 'link-in-text-block'] : undefined,
      };
      const { violations } = await page.evaluate<axe.AxeResults>(`axe.run(${JSON.stringify(options)})`);
      found.push(...violations.map(({ id, nodes }) => `${size.width} px, ${colorScheme}: ${id} at ${nodes[0]?.html}`));
    }
    if (await overflows(page)) found.push(`${size.width} px: the page scrolls sideways`);
  }
  return found;
}
