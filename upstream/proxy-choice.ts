/** Which proxy leads to a server, by Go's rules. The libraries for `NO_PROXY` know neither CIDRs nor its loopback rule. */
import { BlockList, isIP } from 'node:net';
import type { Connection } from './connection.ts';

export const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, '');

export const portOf = ({ port, protocol }: URL): number =>
  Number(port) || ({ 'https:': 443, 'http:': 80 }[protocol] ?? 1080);

export const isLoopback = (hostname: string): boolean =>
  hostname === 'localhost' || ['127.0.0.0/8', '::1'].some((range) => isInRange(withoutBrackets(hostname), range));

/** Undefined unless it is of a kind that can be used. */
export function parseProxyUrl(text: string): URL | undefined {
  const url = URL.parse(text.trim());
  return url?.hostname && /^(https?|socks5h?):$/.test(url.protocol) ? url : undefined;
}

/** The kubeconfig's proxy, or else the environment's. Throws if the variable that applies is not valid. */
export function proxyFor(
  { origin, proxyUrl }: Pick<Connection, 'origin' | 'proxyUrl'>,
  env: NodeJS.ProcessEnv = process.env,
): URL | undefined {
  if (proxyUrl) return parseProxyUrl(proxyUrl);
  const server = new URL(origin);
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const given = read(variable);
  const exceptions = read('NO_PROXY').toLowerCase().split(',');
  if (!given || isLoopback(server.hostname) || exceptions.some((entry) => covers(entry.trim(), server)))
    return undefined;
  const proxy = parseProxyUrl(given.includes('://') ? given : `http://${given}`);
  if (!proxy) throw new Error(`${variable} is not an http://, https:// or socks5:// URL`);
  return proxy;
}

/** An entry is `*`, a CIDR, an address, a domain with its subdomains, or `.domain` for these alone. It may have a port. */
function covers(entry: string, server: URL): boolean {
  if (entry === '*') return true;
  const [, name = entry, port] = /^(\[.*\]|[^:]+):(\d+)$/.exec(entry) ?? [];
  if (!name || (port && Number(port) !== portOf(server))) return false;
  const host = withoutBrackets(server.hostname);
  if (isIP(host)) return isInRange(host, withoutBrackets(name));
  const domain = name.replace(/^\*(?=\.)/, '');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isInRange(address: string, range: string): boolean {
  const [, network = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const familyOf = (ip: string): 'ipv4' | 'ipv6' => (isIP(ip) === 4 ? 'ipv4' : 'ipv6');
  const bits = isIP(network) === 4 ? 32 : 128;
  if (!isIP(address) || !isIP(network) || Number(prefix) > bits) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(prefix ?? bits), familyOf(network));
  return list.check(address, familyOf(address));
}
