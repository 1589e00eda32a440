import type { FastifyRequest } from 'fastify';
import { memoizeByText } from '../../lib/memo.ts';
import { parseUrl } from '../../workspaces/virtual/address.ts';

/** Controllers ask for the same URLs again and again, such as their Lease's. The results are shared, so no stage may change one. */
const parserFor = memoizeByText((method) => memoizeByText((url) => parseUrl(method, url)));
const longestRememberedUrl = 512;

/** Reads the URL, once: which virtual workspace and view it names, and what it asks for. */
export function parse({ context, method }: FastifyRequest): void {
  const { url } = context;
  const { address, operation } = url.length <= longestRememberedUrl ? parserFor(method)(url) : parseUrl(method, url);
  context.address = address;
  context.operation = operation;
}
