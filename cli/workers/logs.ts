/** Relays the workers' logs through the primary. */
import type { Readable } from 'node:stream';

const listeningLines = /^.*"msg":"listening on .*\n/gm;

/**
 * Copies a worker's log to standard output in whole lines, because a long write to a shared pipe can be split by
 * another's. Resolves when the worker has closed it.
 */
export async function relayLog(log: Readable, { keepListeningLine }: { keepListeningLine: boolean }): Promise<void> {
  let partial = '';
  for await (const chunk of log.setEncoding('utf8') as AsyncIterable<string>) {
    const text = partial + chunk;
    const end = text.lastIndexOf('\n') + 1;
    partial = text.slice(end);
    const lines = keepListeningLine ? text.slice(0, end) : text.slice(0, end).replace(listeningLines, '');
    if (lines) await new Promise((written) => process.stdout.write(lines, written));
  }
}
