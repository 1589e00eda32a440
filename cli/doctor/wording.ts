/** Formats the parts of findings: lists, durations, quoted messages and shell arguments. */
import type { Condition } from '../../lib/kube/kcp-shapes.ts';

const maxNames = 6;

/** `a, b, and c`, cut short when there are many. */
export const formatList = (names: readonly string[]): string =>
  new Intl.ListFormat('en').format(
    names.length > maxNames + 1 ? [...names.slice(0, maxNames), `${names.length - maxNames} more`] : names,
  );

export const pluralize = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Ends a message from elsewhere with a full stop, or truncates it if it is long. */
export const asSentence = (text: string): string =>
  text.length > 500 ? `${text.slice(0, 500)}…` : `${text.trim().replace(/\.$/, '')}.`;

/** Quotes untrusted text as one shell argument, for commands that the user may paste. */
export const shellQuote = (text: string): string =>
  /^\w[\w./:@-]*$|^\/[\w./:@-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

export function formatDuration(ms: number): string {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** The distinct messages of the conditions whose status is False. */
export const falseConditionMessages = (conditions: readonly Condition[] | null | undefined): string[] => [
  ...new Set(
    (conditions ?? [])
      .filter(({ status }) => status === 'False')
      .map(({ type, reason, message }) => asSentence(message || reason || `${type} is false`)),
  ),
];
