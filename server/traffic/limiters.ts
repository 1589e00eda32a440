/** Token buckets and breakers. Each replica counts for itself. */
import { LRUCache } from 'lru-cache';
import type { Breaker, Limit } from '../../config/traffic.ts';
import { TokenBucket } from '../../lib/async/token-bucket.ts';

/**
 * One rule's counts, by key. `waitMs` and `count` are separate, so that a request which another rule refuses is not
 * counted here.
 */
export interface Limiter {
  readonly rule: Limit | Breaker;
  /** How long until a request may pass: 0 if it may now, and infinite if only a reset will let it. */
  waitMs(key: string, now: number): number;
  count(key: string, now: number): void;
}

const maxKeys = 50_000;

export function buckets(rule: Limit): Limiter {
  const rate = { perSecond: rule.perSecond, burst: rule.burst ?? Math.ceil(rule.perSecond) };
  const byKey = new LRUCache<string, TokenBucket>({ maxSize: maxKeys, sizeCalculation: () => 1 });
  return {
    rule,
    waitMs: (key, now) => byKey.get(key)?.waitMs(now) ?? 0,
    count(key, now) {
      const bucket = byKey.get(key) ?? new TokenBucket(rate);
      bucket.take(now);
      byKey.set(key, bucket);
    },
  };
}

export function breakers(rule: Breaker, onTrip: (key: string) => void): Limiter {
  const { requests, windowSeconds, recoverSeconds = Number.POSITIVE_INFINITY } = rule;
  const passed = new LRUCache<string, number[]>({ maxSize: maxKeys, sizeCalculation: () => 1 });
  /** Never evicted: other traffic must not close a breaker. */
  const openUntil = new Map<string, number>();
  return {
    rule,
    waitMs(key, now) {
      if ((openUntil.get(key) ?? 0) <= now) openUntil.delete(key);
      const oldest = passed.get(key)?.at(-requests);
      if (oldest !== undefined && now - oldest < windowSeconds * 1000) {
        passed.delete(key);
        openUntil.set(key, now + recoverSeconds * 1000);
        onTrip(key);
      }
      return (openUntil.get(key) ?? now) - now;
    },
    count(key, now) {
      const times = passed.get(key) ?? [];
      if (times.push(now) > requests) times.shift();
      passed.set(key, times);
    },
  };
}
