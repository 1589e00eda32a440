/** A browser cannot put a token in a header. A link carries it once, and from then on a cookie that only the console takes. */
import type { FastifyRequest } from 'fastify';
import type { RequestContext } from '../../routes/request-context.ts';

export const consolePath = '/console';

const cookieName = '__Secure-wildgate';
const cookiePattern = new RegExp(`(?:^|; )${cookieName}=([^;]+)`);
const tokenPattern = /^[\w.~+/=-]+$/;

export const consoleLink = (server: string, token: string): string => `${server}${consolePath}?token=${token}`;

const linkedToken = (url: string): string => new URLSearchParams(url.slice(consolePath.length)).get('token') ?? '';

/** A hook before `authenticate`: it copies the token from the link or the cookie to the Authorization header. */
export async function presentToken({ context: { url, headers } }: FastifyRequest): Promise<void> {
  const token = linkedToken(url) || cookiePattern.exec(headers.cookie ?? '')?.[1];
  if (token && tokenPattern.test(token)) headers.authorization ||= `Bearer ${token}`;
}

/** The cookie to set, if the caller was authenticated by the token in a link. */
export function signInCookie({ url, headers }: RequestContext): string | undefined {
  const token = linkedToken(url);
  if (!tokenPattern.test(token) || headers.authorization !== `Bearer ${token}`) return undefined;
  return `${cookieName}=${token}; Path=${consolePath}; Secure; HttpOnly; SameSite=Strict`;
}
