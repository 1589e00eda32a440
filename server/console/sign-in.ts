/**
 * A browser cannot put a token in a header. A link carries it once, and from then on a cookie that only the console
 * takes and no script can read. Each token has a cookie of its own, and a tab's URL names the one that it uses.
 */
import type { FastifyRequest } from 'fastify';
import { unauthenticated } from '../../lib/kube/errors.ts';
import { hashOf } from '../../routes/document.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import { consolePath } from './data/shapes.ts';

const cookiePrefix = '__Secure-wildgate';
const cookiePattern = new RegExp(`(?:^|; )(${cookiePrefix}(?:-\\w+)?)=([^;]+)`, 'g');
/** `Strict` would keep the cookie from a page that was reached by a link on another site. No route here changes anything. */
const cookieAttributes = `Path=${consolePath}; Secure; HttpOnly; SameSite=Lax`;
const tokenPattern = /^[\w.~+/=-]+$/;
/** A browser sends them all with each request, and headers have a limit. */
const maxCookies = 10;
/** A browser drops a cookie of over 4,096 bytes, name included. */
const maxTokenLength = 4000;

export const consoleLink = (server: string, token: string): string => `${server}${consolePath}?token=${token}`;

export const queryOf = (url: string): URLSearchParams => new URLSearchParams(/\?(.*)/.exec(url)?.[1]);

/** It is no credential: it only chooses among the cookies that a browser has. */
const sessionOf = (token: string): string => hashOf(token).slice(0, 12);

/** Oldest first, as browsers send them. */
const cookiesOf = ({ headers }: RequestContext): { name: string; token: string }[] =>
  Array.from(headers.cookie?.matchAll(cookiePattern) ?? [], ([, name = '', token = '']) => ({ name, token }));

/** The token that the URL means. A URL that names one never gets another in its place. */
function tokenFor(context: RequestContext): string | undefined {
  const query = queryOf(context.url);
  const [linked, session] = [query.get('token')?.trim(), query.get('session')];
  if (linked !== undefined) {
    if (!tokenPattern.test(linked)) throw unauthenticated('the token is damaged');
    if (linked.length > maxTokenLength) throw unauthenticated("the token is too long for a browser's cookie");
    return linked;
  }
  const tokens = cookiesOf(context).map(({ token }) => token);
  // A bookmark of the bare path opens the latest link again.
  if (session === null) return query.size === 0 ? tokens.at(-1) : undefined;
  const token = tokens.find((each) => sessionOf(each) === session);
  if (!token) throw unauthenticated('this browser does not have the token of this page');
  return token;
}

/** A hook before `authenticate`: it copies the token from the link or the cookie to the Authorization header. */
export async function presentToken({ context }: FastifyRequest): Promise<void> {
  if (context.headers.authorization) return;
  const token = tokenFor(context);
  if (token && tokenPattern.test(token)) context.headers.authorization = `Bearer ${token}`;
}

/** The redirect that takes a link's token out of the address bar, and ties the tab to it. Undefined if none is needed. */
export function signIn(context: RequestContext): { location: string; 'set-cookie': string[] } | undefined {
  const query = queryOf(context.url);
  const cookies = cookiesOf(context);
  const token = query.size === 0 ? cookies.at(-1)?.token : query.get('token')?.trim();
  if (!token || context.headers.authorization !== `Bearer ${token}`) return undefined;
  const session = sessionOf(token);
  const name = `${cookiePrefix}-${session}`;
  const surplus = cookies.filter((cookie) => cookie.name !== name).slice(0, 1 - maxCookies);
  return {
    location: `${consolePath}?session=${session}`,
    'set-cookie': [
      `${name}=${token}; ${cookieAttributes}`,
      ...surplus.map((cookie) => `${cookie.name}=; Max-Age=0; ${cookieAttributes}`),
    ],
  };
}
