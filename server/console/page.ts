/** The console's two HTML pages. Each holds its own style and script, so a page and its script are always of one release. */
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { OutgoingHttpHeaders } from 'node:http';
import { StatusError } from '../../lib/kube/status.ts';

export interface Page {
  headers: OutgoingHttpHeaders;
  body: Buffer;
}

export const privateHeaders = {
  'cache-control': 'no-store',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

const icon = `data:image/svg+xml,${encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="7" fill="#1f5fbf"/><path d="M7 10l4.5 13L16 13l4.5 10L25 10" fill="none" stroke="#fff" stroke-width="3" stroke-linecap="round" stroke-linejoin="round"/></svg>',
)}`;

/** `scripts/bundle-console.js` makes these from `app/`. */
const readBundle = (name: string): Promise<string> =>
  readFile(new URL(`bundle/${name}`, import.meta.url), 'utf8').catch(() => {
    throw new StatusError(500, 'This build of the gateway lacks the console. `npm run build` makes it.');
  });

const sourceOf = (inline: string): string =>
  inline ? `'sha256-${createHash('sha256').update(inline).digest('base64')}'` : "'none'";

const escaped = (text: string): string => text.replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** Nothing but the page's own style and script can run, and that script cannot turn text into markup. */
async function pageOf(title: string, content: string, script = ''): Promise<Page> {
  const style = await readBundle('main.css');
  const policy = [
    "default-src 'none'",
    `style-src ${sourceOf(style)}`,
    `script-src ${sourceOf(script)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ];
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<link rel="icon" href="${icon}">
<style>${style}</style>
<body>${content}${script && `<script type="module">${script}</script>`}</body>
</html>`;
  return {
    headers: {
      ...privateHeaders,
      'content-type': 'text/html; charset=utf-8',
      'content-security-policy': policy.join('; '),
    },
    body: Buffer.from(html),
  };
}

export const appPage = async (): Promise<Page> =>
  pageOf('wildgate', '<noscript>The console needs JavaScript.</noscript>', await readBundle('main.js'));

export function refusalPage({ code, message }: StatusError): Promise<Page> {
  // The advice in a 401 is for API clients.
  const why = code === 401 ? message.replace(/^Unauthorized: |\s*`wildgate kubeconfig`.*/gs, '') : message;
  const advice =
    code === 401
      ? `<h1>This link does not open the console</h1>
<p>It has expired, was revoked, or was cut or changed on its way to you.</p>
<h2>To get a new link</h2>
<p>Run this where the gateway's state folder is, or ask the gateway's operator to, and open the link that it prints.</p>
<pre>wildgate kubeconfig / --read-only --ttl 8h --format console</pre>
<p>That link shows everything. For a confined one, give the path and flags of the link that you had.</p>`
      : '<h1>The console cannot be opened just now</h1><p>Reload this page to try again.</p>';
  return pageOf(
    'No access · wildgate',
    `<main class="refused card">${advice}<p class="quiet">The gateway says: ${escaped(why)}</p></main>`,
  );
}
