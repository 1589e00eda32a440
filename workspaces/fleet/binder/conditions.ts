import type { Condition } from '../../../lib/kube/kcp-shapes.ts';

/** Why a condition is false. The message names the cause and the fix. */
export interface Problem {
  reason: string;
  message: string;
}

/** An API server's refusal of a schema can quote most of it. */
const maxMessageLength = 2000;

/** True when there is no problem. Otherwise it has the first one's reason, and the messages of all. */
export function condition(type: string, ...candidates: (Problem | undefined)[]): Condition {
  const problems = candidates.filter((problem) => problem !== undefined);
  if (!problems[0]) return { type, status: 'True' };
  const message = [...new Set(problems.map(({ message }) => message))].join(' ').slice(0, maxMessageLength);
  return { type, status: 'False', severity: 'Error', reason: problems[0].reason, message: wellFormed(message) };
}

/**
 * Replaces a surrogate pair that was cut in half. The server would store it changed, and every reconcile would write
 * the status again.
 */
const wellFormed = (text: string): string => Buffer.from(text).toString();

/** Puts `next` in place of the conditions of the same types. One whose status is as before keeps its time. */
export function mergeConditions(previous: readonly Condition[], next: readonly Condition[], now: number): Condition[] {
  const merged = new Map(previous.map((condition) => [condition.type, condition]));
  for (const condition of next) {
    const before = merged.get(condition.type);
    const since = before?.status === condition.status ? before.lastTransitionTime : undefined;
    const lastTransitionTime = since ?? new Date(now).toISOString().replace(/\.\d+Z$/, 'Z');
    merged.set(condition.type, { ...condition, lastTransitionTime });
  }
  return [...merged.values()];
}
