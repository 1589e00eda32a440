/** Pieces of the sentences in findings. */
import type { Condition } from '../../lib/kube/kcp.ts';

const named = 6;

/** `a, b, and c`, cut short when there are many. */
export const inWords = (names: readonly string[]): string =>
  new Intl.ListFormat('en').format(
    names.length > named + 1 ? [...names.slice(0, named), `${names.length - named} more`] : names,
  );

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Someone else's words, cut to a length that leaves the rest readable, as the end of a sentence. */
export const said = (text: string): string =>
  text.length > 500 ? `${text.slice(0, 500)}…` : `${text.trim().replace(/\.$/, '')}.`;

/** One word of a command that the user may paste, whoever wrote it. */
export const shellWord = (text: string): string =>
  /^\w[\w./:@-]*$|^\/[\w./:@-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

export function duration(ms: number): string {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** What the conditions that are false have to say, each thing once. */
export const complaints = (conditions: readonly Condition[] | null | undefined): string[] => [
  ...new Set(
    (conditions ?? [])
      .filter(({ status }) => status === 'False')
      .map(({ type, reason, message }) => said(message || reason || `${type} is false`)),
  ),
];
