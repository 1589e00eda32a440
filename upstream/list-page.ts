/** Reads one page of a list, within the memory budget and a deadline. */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Lifetime } from '../lib/async/clock.ts';
import type { JsonNode } from '../lib/codec/json.ts';
import { parseAnswerJson } from '../lib/codec/json-answer.ts';
import { metaText } from '../lib/kube/item.ts';
import type { StatusError } from '../lib/kube/status.ts';
import { isTable } from '../lib/kube/table.ts';
import type { Budget, Reservation } from './budget.ts';
import { readReply } from './calls.ts';
import { reportFault } from './health.ts';
import { pageParameters } from './list-watch.ts';
import type { Headers } from './message.ts';
import { notePage, type PagePlan, planPage, replanPage } from './page-size.ts';
import { memberKey, send, type Upstream } from './upstream.ts';

export interface PageRequest {
  /** Names the list in a report of a fault. */
  what: string;
  /** The collection's path, with these query parameters and the reader's selectors. */
  path: (parameters: Record<string, string>) => string;
  headers: Headers;
  /** The most objects wanted. Fewer are asked for if they are large. */
  limit: number;
  continue?: string;
  /** Reads the state at exactly this version. */
  version?: string;
  /** As in `Demand`. */
  caller?: string;
  mayRefuse?: boolean;
  /** As in `planPage`. */
  siblings?: number;
}

export interface ListPage {
  list: JsonNode;
  headers: Headers;
  continue: string | undefined;
  /** The reader must release it. */
  reservation?: Reservation;
}

interface Answer extends ListPage {
  count: number;
  /** What it counts as in the budget. */
  bytes: number;
  /** How long the server took. */
  ms: number;
}

/** The heap that the gateway takes for an object, however small its text is. */
const minObjectBytes = 1024;
/** A page that is expected to be smaller is not worth the TLS handshake for an HTTP/1.1 connection. */
const largePageBytes = 256 * 1024;
const maxEmptyPages = 1000;
/** All pages of a list together may take this many times the timeout of one. */
const timeoutsPerList = 10;
/** How long a server has taken to reach each continue token. Whoever asks for the next page need not carry that. */
const msToToken = new LRUCache<string, number>({ max: 10_000 });

/**
 * Throws the server's refusal, a 503, an error about what the answer holds, or the budget's 429. A server that is too
 * slow is reported as such.
 */
export async function readPage(upstream: Upstream, request: PageRequest, signal: AbortSignal): Promise<ListPage> {
  const { budget, listTimeoutMs } = upstream.server;
  const { what, limit } = request;
  if (!budget) return ask(upstream, request, { limit, isLarge: true }, signal);

  const collection = `${memberKey(upstream)}${request.path({})} ${String(request.headers.accept)}`;
  const keyOf = (token: string): string => createHash('sha256').update(collection).update(token).digest('base64');
  const earlierMs = request.continue ? (msToToken.get(keyOf(request.continue)) ?? 0) : 0;
  if (earlierMs > timeoutsPerList * listTimeoutMs)
    throw tooSlow(upstream, what, `its list did not end within ${(timeoutsPerList * listTimeoutMs) / 1000} s`);

  // Empty pages are passed over here, so that a server that sends nothing else fails before its list has begun.
  for (let next = request, ms = 0, pages = 0; pages < maxEmptyPages && ms < listTimeoutMs; pages++) {
    const answer = await askWithin(budget, upstream, collection, next, signal);
    ms += answer.ms;
    if (answer.count > 0 || !answer.continue) {
      if (answer.continue) msToToken.set(keyOf(answer.continue), earlierMs + ms);
      return answer;
    }
    answer.reservation?.release();
    next = { ...request, continue: answer.continue };
  }
  throw tooSlow(upstream, what, 'its list has one empty page after another');
}

const tooSlow = (upstream: Upstream, what: string, why: string): StatusError =>
  reportFault(upstream, what, 'AnswerTooSlow', why);

/** Asks until an answer fits. One that does not is dropped, so that no read holds memory while it waits for more. */
async function askWithin(
  budget: Budget,
  upstream: Upstream,
  collection: string,
  request: PageRequest,
  signal: AbortSignal,
): Promise<Answer> {
  const { caller, mayRefuse } = request;
  const member = memberKey(upstream);
  const tryPlan = async (plan: PagePlan): Promise<Answer> => {
    const reservation = await budget.reserve({ bytes: plan.reservedBytes, caller, member, mayRefuse }, signal);
    let droppedAt = 0;
    const onSize = (bytes: number): void => {
      if (droppedAt === 0 && bytes <= plan.maxBytes && reservation.tryGrow(bytes)) return;
      droppedAt ||= bytes;
      throw new RangeError(`it is larger than ${plan.maxBytes / 2 ** 20} MiB`);
    };
    try {
      const isLarge = plan.reservedBytes >= largePageBytes;
      const answer = await ask(upstream, request, { limit: plan.limit, isLarge, onSize }, signal);
      reservation.settle(answer.bytes);
      notePage(collection, plan, { ...answer, isWhole: !request.continue && !answer.continue });
      return { ...answer, reservation };
    } catch (error) {
      reservation.release();
      const next = droppedAt > 0 && replanPage(budget, collection, plan, droppedAt);
      if (next) return tryPlan(next);
      throw error;
    }
  };
  return tryPlan(planPage(budget, collection, request.limit, request.siblings));
}

/** One request. `onSize` is told how large the answer has become, and may throw. */
async function ask(
  upstream: Upstream,
  request: PageRequest,
  { limit, isLarge, onSize }: { limit: number; isLarge: boolean; onSize?: (bytes: number) => void },
  signal: AbortSignal,
): Promise<Answer> {
  const { name, clock, server } = upstream;
  const path = request.path(pageParameters(limit, request.continue, request.version));
  const start = clock.now();
  const asking = new Lifetime(signal);
  if (Number.isFinite(server.listTimeoutMs)) asking.endAfter(clock, server.listTimeoutMs);
  const { headers, body } = await asking.run(async (deadline) => {
    try {
      const reply = await send(
        upstream,
        { method: 'GET', path, headers: request.headers, isBulk: true, isLarge },
        deadline,
      );
      return { headers: reply.headers, body: await readReply(name, reply, onSize) };
    } catch (error) {
      if (signal.aborted || !deadline.aborted) throw error;
      throw tooSlow(upstream, request.what, `a page of its list took over ${server.listTimeoutMs / 1000} s`);
    }
  });
  const ms = clock.now() - start;
  const list = await parseAnswerJson(body);
  if (!list.get('metadata')?.isObject) throw new SyntaxError('its answer is not a list');
  const count = list.get(isTable(list) ? 'rows' : 'items')?.itemCount() ?? 0;
  const bytes = Math.max(body.length, list.indexBytes, count * minObjectBytes);
  onSize?.(bytes);
  return { list, headers, continue: metaText(list, 'continue') || undefined, count, bytes, ms };
}
