/** What `wildgate each` prints: its copies' lines, each behind its workspace, and its own on standard error. */
import type { Readable, Writable } from 'node:stream';
import type { Log } from '../../lib/log.ts';

/** In characters. A longer line goes on in the next, behind its workspace again. */
export const maxLineLength = 16_384;

/** Copies log what tenants wrote. Escaped, it can neither drive a terminal nor pass for another workspace's line. */
const asText = (line: string): string =>
  line.replace(
    /(?!\t)[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

export function report(message: string): void {
  console.error(`wildgate: ${asText(message)}`);
}

function reportFailure(fields: object, message: string): void {
  const { resource, reason } = fields as { resource?: string; reason?: string };
  report(`${resource ? `Cannot follow ${resource}, so the copies stay as they are` : message}: ${reason}`);
}

export const log: Log = { debug() {}, info() {}, warn: reportFailure, error: reportFailure };

/** Passes on whole lines until `from` ends or is destroyed. A slow reader of `to` slows the copy. */
export async function passLines(from: Readable, to: Writable, workspace: string): Promise<void> {
  const write = (lines: readonly string[]): Promise<unknown> =>
    new Promise((written) => to.write(lines.map((line) => `[${workspace}] ${asText(line)}\n`).join(''), written));
  let partial = '';
  try {
    for await (const chunk of from.setEncoding('utf8') as AsyncIterable<string>) {
      const lines = (partial + chunk).split(/\r?\n/).flatMap(inPieces);
      partial = lines.pop() ?? '';
      if (lines.length > 0) await write(lines);
    }
  } catch {
    // The copy was killed while it still held its output.
  }
  if (partial) await write([partial]);
}

const piece = new RegExp(`[^]{1,${maxLineLength}}`, 'gu');

const inPieces = (line: string): string[] => (line.length > maxLineLength ? (line.match(piece) ?? []) : [line]);
