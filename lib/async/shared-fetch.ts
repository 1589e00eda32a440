/**
 * Lets concurrent callers share a fetch, but never one that began before they asked, since its result may be stale. So
 * each key has at most one fetch running and one waiting.
 */
export class SharedFetch<T> {
  readonly #entries = new Map<string, { running: Promise<T>; waiting?: Promise<T> }>();

  isBusy(key: string): boolean {
    return this.#entries.has(key);
  }

  run(key: string, fetch: () => Promise<T>): Promise<T> {
    const entry = this.#entries.get(key);
    if (!entry) return this.#start(key, fetch);
    const start = (): Promise<T> => this.#start(key, fetch);
    entry.waiting ??= entry.running.then(start, start);
    return entry.waiting;
  }

  #start(key: string, fetch: () => Promise<T>): Promise<T> {
    const running: Promise<T> = fetch().finally(() => {
      if (!this.#entries.get(key)?.waiting) this.#entries.delete(key);
    });
    this.#entries.set(key, { running });
    return running;
  }
}
