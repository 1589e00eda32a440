/** Compares the server's answer with the gateway's. */
import { isDeepStrictEqual } from 'node:util';
import { intended, type Pair } from './intended.ts';
import type { Generated } from './requests.ts';
import type { Observed, RouteName } from './route.ts';

/** JSON as the tests read it. */
export type Json = ReturnType<typeof JSON.parse>;

export interface Comparable {
  code: number;
  headers: Record<string, unknown>;
  /** The pages of a list, the events of a watch, or one value. */
  bodies: Json[];
  /** Of a refusal, which is compared byte for byte. */
  text?: string;
}

/** These belong to one connection or one request. */
const transport = /^(date|connection|keep-alive|content-length|transfer-encoding|audit-id|vary)$/;

/** Hides what differs between any two answers of the server: the time and, between twins, their UIDs and versions. */
function masked(text: string, { method }: Generated): string {
  const timeless = text.replace(/"(\d+m)?\d+[sm]"/g, '"<age>"');
  if (method === 'GET') return timeless;
  return timeless
    .replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, '<uid>')
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, '<time>')
    .replace(/(resourceVersion\\*": ?\\*"|ResourceVersion in (?:the precondition|record) \()\d+/g, '$1<version>');
}

function parse(text: string): Json {
  try {
    // As a number, a 64-bit integer that was rounded on its way would go unnoticed.
    return JSON.parse(text.replace(/(": ?)(\d{16,})\b/g, '$1"int64 $2"'), (key, value) =>
      // The server orders these by their time.
      key === 'managedFields' && Array.isArray(value) ? value.map((entry) => JSON.stringify(entry)).sort() : value,
    );
  } catch {
    return text;
  }
}

function comparable(request: Generated, pages: Observed[]): Comparable {
  const { code, headers, text } = pages.at(-1)!;
  const isWatch = request.query.watch && code === 200;
  const texts = isWatch ? text.split(/(?<=^\}|\}\})\n/m).filter(Boolean) : pages.map((page) => page.text);
  const bodies = texts.map((each) => parse(masked(each, request)));
  // A server's initial events come in no order.
  const nameOf = ({ object }: Json) => String((object?.rows?.[0]?.cells[0] ?? object?.metadata?.name) || '');
  if (isWatch) bodies.sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
  for (const { items, rows, metadata } of bodies.filter(Boolean)) {
    // A list's version moves with every write to the server, and a continue token is opaque.
    if (items === undefined && rows === undefined) continue;
    for (const key of ['resourceVersion', 'continue']) if (metadata?.[key]) metadata[key] = `<${key}>`;
  }
  // The server names an apply's conflicts in no order.
  const conflicts =
    code === 409 && bodies[0]?.message?.startsWith('Apply failed') ? bodies[0].details.causes : undefined;
  if (conflicts) bodies[0] = conflicts.map((cause: Json) => JSON.stringify(cause).replace(/ at \S+"/, '"')).sort();
  return {
    code,
    headers: Object.fromEntries(Object.entries(headers).filter(([name, value]) => value && !transport.test(name))),
    bodies,
    text: code >= 400 && !conflicts ? masked(text, request) : undefined,
  };
}

function firstDifference(server: Json, gateway: Json, path: string): string | undefined {
  if (isDeepStrictEqual(server, gateway)) return undefined;
  if (server && gateway && typeof server === 'object' && typeof gateway === 'object') {
    for (const key of new Set([...Object.keys(server), ...Object.keys(gateway)])) {
      const found = firstDifference(server[key], gateway[key], `${path}.${key}`);
      if (found) return found;
    }
    if (Array.isArray(server) === Array.isArray(gateway)) return undefined;
  }
  const [expected, got] = [server, gateway].map((value) => JSON.stringify(value)?.slice(0, 400));
  return `${path}: the server has ${expected}, the gateway ${got}`;
}

/** The first difference that is not intended. */
export function compare(request: Generated, route: RouteName, direct: Observed[], through: Observed[]) {
  const pair: Pair = { request, route, server: comparable(request, direct), gateway: comparable(request, through) };
  for (const erase of Object.values(intended)) erase(pair);
  const { server, gateway } = pair;
  if (server.code === gateway.code) return firstDifference(server, gateway, '');
  return `.code: the server has ${server.code} ${server.text?.slice(0, 300)}, the gateway ${gateway.code} ${gateway.text?.slice(0, 300)}`;
}
