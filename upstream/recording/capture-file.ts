/** Keeps a capture's file up to date while a recording runs. */
import { randomUUID } from 'node:crypto';
import { rename, rm, stat, writeFile } from 'node:fs/promises';
import { SettingsError } from '../../config/settings-error.ts';
import { type Clock, Lifetime, sleep } from '../../lib/async/clock.ts';
import { messageOf } from '../../lib/kube/status.ts';

const shortestPauseMs = 500;
/** A large capture is saved less often, so that saving takes no more than this share of the time. */
const maxSavingShare = 0.1;

/** A file with mode 0600 that each save replaces atomically, so that it is never seen half written. */
export class CaptureFile {
  readonly #path: string;
  readonly #content: () => Iterable<string>;
  readonly #open = new Lifetime();
  #saving: Promise<void> = Promise.resolve();
  #changed = false;

  constructor(path: string, content: () => Iterable<string>) {
    this.#path = path;
    this.#content = content;
  }

  /** Saves now, and from now on soon after each `markChanged`. */
  async open(clock: Clock): Promise<void> {
    await this.#save();
    this.#saving = this.#keepSaving(clock);
  }

  markChanged(): void {
    this.#changed = true;
  }

  async close(): Promise<void> {
    this.#open.end();
    await this.#saving;
    await this.#save();
  }

  async #keepSaving(clock: Clock): Promise<void> {
    const { signal } = this.#open;
    for (let tookMs = 0; !signal.aborted; ) {
      await sleep(clock, Math.max(shortestPauseMs, tookMs / maxSavingShare), signal);
      if (!this.#changed || signal.aborted) continue;
      const began = clock.now();
      // A failed save is retried, since a full disk may be freed. If the last one fails too, `close` throws.
      await this.#save().catch(() => this.markChanged());
      tookMs = clock.now() - began;
    }
  }

  async #save(): Promise<void> {
    this.#changed = false;
    const temporary = `${this.#path}.${randomUUID()}`;
    try {
      const existing = await stat(this.#path).catch(() => undefined);
      if (existing && !existing.isFile()) throw new Error('it is not a regular file');
      await writeFile(temporary, [...this.#content()], { mode: 0o600, flush: true });
      await rename(temporary, this.#path);
    } catch (error) {
      await rm(temporary, { force: true }).catch(() => {});
      throw new SettingsError(`Cannot write the capture ${this.#path}: ${messageOf(error)}.`);
    }
  }
}
