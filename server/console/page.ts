/** The console's frame. The server renders all of it, and the script only swaps in a newer rendering. */
import { createHash } from 'node:crypto';
import { type Content, Html, html } from './html.ts';

const style = `
:root { color-scheme: light dark; --line: #8884; --quiet: #80868f; --blue: #3b82d6; --red: #d9483b; --green: #2f9a58 }
body { font: 14px/1.5 system-ui, sans-serif; max-width: 1040px; margin: 0 auto; padding: 16px 24px }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 15px; margin: 0 0 6px }
section { border: 1px solid var(--line); border-radius: 8px; padding: 12px 16px; margin: 12px 0; overflow-x: auto }
p { margin: 4px 0 } svg { width: 100%; border-bottom: 1px solid var(--line) }
table { border-collapse: collapse; width: 100% } table + table { margin-top: 14px }
th, td { text-align: left; vertical-align: top; padding: 4px 16px 4px 0 } td { border-top: 1px solid var(--line) }
th, .quiet { color: var(--quiet); font-weight: normal; font-size: 13px }
.requests { color: var(--blue); fill: var(--blue) } .errors { color: var(--red); fill: var(--red) } .good { color: var(--green) }
`;

const script = `
async function refresh() {
  const trouble = document.getElementById('trouble');
  try {
    const response = await fetch(location.pathname);
    if (!response.ok) throw new Error((await response.json()).message);
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    document.querySelector('main').replaceWith(page.querySelector('main'));
    trouble.textContent = '';
  } catch (error) {
    trouble.textContent = 'This page is out of date. ' + error.message;
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
`;

const hashOf = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

/** Nothing but the page's own style and script can run, whatever a tenant has written. */
export const pageHeaders = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': `default-src 'none'; style-src ${hashOf(style)}; script-src ${hashOf(script)}; connect-src 'self'; img-src data:; frame-ancestors 'none'`,
  'cache-control': 'no-store',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

export const page = (caller: string, sections: Content): Html => html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>wildgate</title>
<link rel="icon" href="data:,">
<style>${new Html(style)}</style>
<h1>wildgate <span class="quiet">as ${caller}</span></h1>
<p id="trouble" class="errors" role="alert"></p>
<main>${sections}</main>
<script>${new Html(script)}</script>
</html>`;
