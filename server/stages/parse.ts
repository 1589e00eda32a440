import type { FastifyRequest } from 'fastify';
import { parseUrl } from '../../workspaces/virtual/address.ts';

/** Reads the URL, once: which virtual workspace and view it names, and what it asks for. */
export function parse({ context, method }: FastifyRequest): void {
  const { address, operation } = parseUrl(method, context.url);
  context.address = address;
  context.operation = operation;
}
