import type { Readable } from 'node:stream';

const announcements = /^.*"msg":"listening on .*\n/gm;

/**
 * Copies a worker's log to standard output in whole lines, because a long write to a shared pipe can be split by
 * another's. Resolves when the worker has closed it.
 */
export async function relayLog(log: Readable, { announces }: { announces: boolean }): Promise<void> {
  let partial = '';
  for await (const chunk of log.setEncoding('utf8') as AsyncIterable<string>) {
    const text = partial + chunk;
    const end = text.lastIndexOf('\n') + 1;
    partial = text.slice(end);
    const lines = announces ? text.slice(0, end) : text.slice(0, end).replace(announcements, '');
    if (lines) await new Promise((written) => process.stdout.write(lines, written));
  }
}
