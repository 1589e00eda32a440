import type { IncomingHttpHeaders } from 'node:http';
import { badParameter } from '../lib/kube/errors.ts';

/**
 * The URL at which this client reaches the gateway: the host that it asked for, which is known to work from where it
 * runs. `externalUrl` is used if it has that host, since it may add a path, and behind a proxy, which may change the host.
 */
export function gatewayUrlFor(headers: IncomingHttpHeaders, externalUrl: string | undefined): string {
  const host = String(headers[':authority'] ?? headers.host ?? '');
  const asked = /^[\w.:[\]-]+$/.test(host) ? URL.parse(`https://${host}`) : null;
  const isProxied = ['forwarded', 'x-forwarded-for', 'x-forwarded-host'].some((name) => name in headers);
  if (externalUrl && (!asked || isProxied || new URL(externalUrl).host === asked.host))
    return externalUrl.replace(/\/+$/, '');
  if (!asked) throw badParameter('Host', host, "it must be the gateway's host and port");
  return asked.origin;
}
