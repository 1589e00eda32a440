import type { Client } from '../client.ts';
import { changedAtAnnotation, nowMicros } from './script.ts';

/** An object that was added or modified. */
export interface SeenEvent {
  namespace: string;
  version: number;
  /** From the change upstream to its arrival here. */
  delayMicros: number;
}

const patienceMs = 60_000;

/** The first string under `key`. Parsing each event would take the CPU that the gateway needs. */
function textOf(line: string, key: string): string {
  const at = line.indexOf(`"${key}":"`);
  if (at < 0) throw new Error(`An event has no ${key}: ${line}`);
  const start = at + key.length + 4;
  return line.slice(start, line.indexOf('"', start));
}

/** Watches on scripted objects. If one ends, or sends an error, or its listener throws, all waiting fails. */
export class Watches {
  readonly #closers = new Set<() => void>();
  #failure: Error | undefined;
  #check = (): void => {};

  /** Lists for a version and watches from there with bookmarks, as client-go does. Resolves with a way to close it. */
  async open(client: Client, path: string, listener: (event: SeenEvent) => void): Promise<() => void> {
    const list = JSON.parse(String(await client.get(`${path}?limit=1`))) as { metadata: { resourceVersion: string } };
    return this.openAt(client, path, list.metadata.resourceVersion, listener);
  }

  /** With an empty version, the watch begins with an event for each object. */
  async openAt(
    client: Client,
    path: string,
    version: string,
    listener: (event: SeenEvent) => void,
  ): Promise<() => void> {
    const query = `watch=true&allowWatchBookmarks=true&resourceVersion=${version}`;
    const stream = await client.open(`${path}?${query}`);
    const close = (): void => {
      this.#closers.delete(close);
      stream.destroy();
    };
    this.#closers.add(close);

    let rest = '';
    stream.on('data', (chunk: Buffer) => {
      const arrived = nowMicros();
      const lines = (rest + chunk.toString('latin1')).split('\n');
      rest = lines.pop() ?? '';
      try {
        for (const line of lines) {
          const type = textOf(line, 'type');
          if (type === 'ERROR') throw new Error(`The watch of ${path} failed: ${line}`);
          if (type !== 'ADDED' && type !== 'MODIFIED') continue;
          const version = Number(textOf(line, 'resourceVersion'));
          const delayMicros = arrived - Number(textOf(line, changedAtAnnotation));
          listener({ namespace: textOf(line, 'namespace'), version, delayMicros });
        }
      } catch (error) {
        this.#failure ??= error as Error;
      }
      this.#check();
    });
    stream.once('close', () => {
      if (this.#closers.has(close)) this.#failure ??= new Error(`The watch of ${path} ended.`);
      this.#check();
    });
    return close;
  }

  /** Waits for the events that make `isDone` true. One wait at a time. */
  until(what: string, isDone: () => boolean): Promise<void> {
    let timeout: NodeJS.Timeout;
    return new Promise<void>((resolve, reject) => {
      timeout = setTimeout(() => reject(new Error(`Waited in vain for ${what}.`)), patienceMs);
      this.#check = () => {
        if (this.#failure) reject(this.#failure);
        else if (isDone()) resolve();
      };
      this.#check();
    }).finally(() => {
      clearTimeout(timeout);
      this.#check = () => {};
    });
  }

  throwIfFailed(): void {
    if (this.#failure) throw this.#failure;
  }

  close(): void {
    for (const close of this.#closers) close();
  }
}
