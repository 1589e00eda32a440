/** A browser cannot put a token in a header. A link carries it once, and from then on a cookie that only the console takes. */
import type { IncomingMessage } from 'node:http';

export const consolePath = '/console';

const cookieName = '__Secure-wildgate';
const cookiePattern = new RegExp(`(?:^|; )${cookieName}=([^;]+)`);
const tokenPattern = /^[\w.~+/=-]+$/;

export const consoleLink = (server: string, token: string): string => `${server}${consolePath}?token=${token}`;

/** Presents the browser's token as any client would. Returns the cookie to set, if the token came in a link. */
export function presentToken({ url = '', headers }: IncomingMessage): string | undefined {
  const linked = new URLSearchParams(url.slice(consolePath.length)).get('token') ?? '';
  const token = linked || cookiePattern.exec(headers.cookie ?? '')?.[1];
  if (!token || !tokenPattern.test(token) || headers.authorization) return undefined;
  headers.authorization = `Bearer ${token}`;
  return linked ? `${cookieName}=${token}; Path=${consolePath}; Secure; HttpOnly; SameSite=Strict` : undefined;
}
