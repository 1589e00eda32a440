type Listener = Parameters<AbortSignal['addEventListener']>[1];

/**
 * An AbortSignal without an EventTarget. Each request makes and aborts several, and with Node 20's own a GET takes
 * about a tenth more CPU (`npm run bench -- get --against`).
 * Listeners get no `target`. `fetch` and `AbortSignal.any` insist on Node's own: see `nativeSignal`.
 */
export class Signal implements AbortSignal {
  aborted = false;
  reason: unknown;
  onabort: AbortSignal['onabort'] = null;
  /** Most have only one. */
  #listeners: Listener | Set<Listener> | undefined;

  abort(reason: unknown): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    this.dispatchEvent(abortEvent);
    this.#listeners = undefined;
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  addEventListener(type: string, listener: Listener): void {
    if (type !== 'abort' || this.aborted) return;
    const known = this.#listeners;
    this.#listeners = !known ? listener : (known instanceof Set ? known : new Set([known])).add(listener);
  }

  removeEventListener(type: string, listener: Listener): void {
    if (type !== 'abort') return;
    if (this.#listeners instanceof Set) this.#listeners.delete(listener);
    else if (this.#listeners === listener) this.#listeners = undefined;
  }

  dispatchEvent(event: Event): boolean {
    const listeners = this.#listeners;
    if (listeners instanceof Set) for (const listener of listeners) tell(listener, event);
    else if (listeners) tell(listeners, event);
    if (this.onabort) tell(this.onabort, event);
    return true;
  }
}

const abortEvent = new Event('abort');

/** As with an EventTarget, a listener that throws is an uncaught error, and keeps no other from running. */
function tell(listener: Listener, event: Event): void {
  try {
    if (typeof listener === 'function') listener(event);
    else listener.handleEvent(event);
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}

/** Node's own signal, which follows `signal` for as long as that lives. */
export function nativeSignal(signal: AbortSignal): AbortSignal {
  const controller = new AbortController();
  if (signal.aborted) controller.abort(signal.reason);
  else signal.addEventListener('abort', () => controller.abort(signal.reason));
  return controller.signal;
}
