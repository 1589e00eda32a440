// What the examples share, in place of client-go's equivalents: informers that restart after errors, and a work queue.
import * as k8s from '@kubernetes/client-node';

export interface Key {
  name: string;
  namespace?: string;
}

interface Identified {
  metadata: Key;
}

const firstRetryMs = 500;
const maxRetryMs = 10_000;
const rewatchMs = 1000;

/** Reuses one agent. By default the client makes a new one, and so a TLS handshake, for every request. */
class KeepAliveConfig extends k8s.KubeConfig {
  #agent: ReturnType<k8s.RequestContext['getAgent']>;

  override async applySecurityAuthentication(request: k8s.RequestContext): Promise<void> {
    await super.applySecurityAuthentication(request);
    const fresh = request.getAgent();
    if (fresh) request.setAgent((this.#agent ??= Object.assign(fresh, { keepAlive: true })));
  }
}

export const config = new KeepAliveConfig();
config.loadFromDefault();

export const asApply = k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.ServerSideApply);
export const asMerge = k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.MergePatch);

/** Keeps a cache of the collection at `path`, and calls `onChange` for each object that comes, changes or goes. */
export function inform<T extends Identified>(
  { path, labelSelector }: { path: string; labelSelector?: string },
  list: () => Promise<k8s.KubernetesListObject<k8s.KubernetesObject>>,
  onChange: (object: T) => void,
): k8s.ObjectCache<T> {
  const informer = k8s.makeInformer(config, path, list as k8s.ListPromise<T>, labelSelector);
  informer.on('change', onChange);
  // An informer reconnects when its watch ends, and lists again after a 410. Any other error stops it.
  informer.on('error', (error) => {
    report(`watching ${path}`, error);
    setTimeout(() => void informer.start(), rewatchMs);
  });
  void informer.start();
  return informer;
}

/**
 * Returns a function that queues an object. Reconciles of one object never overlap, and different objects run
 * concurrently. A failed reconcile is retried with backoff for as long as `stillExists` holds.
 */
export function workQueue<K extends Key>(
  reconcile: (key: K) => Promise<void>,
  stillExists: (key: K) => unknown,
): (key: K) => void {
  const running = new Map<string, { again: boolean }>();
  const retries = new Map<string, { timer: NodeJS.Timeout; delayMs: number }>();

  async function reconcileOnce(id: string, key: K): Promise<void> {
    const last = retries.get(id);
    clearTimeout(last?.timer);
    retries.delete(id);
    try {
      await reconcile(key);
    } catch (error) {
      report(`reconciling ${id}`, error);
      const delayMs = last ? Math.min(2 * last.delayMs, maxRetryMs) : firstRetryMs;
      if (stillExists(key)) retries.set(id, { delayMs, timer: setTimeout(enqueue, delayMs, key) });
    }
  }

  function enqueue(key: K): void {
    const id = key.namespace ? `${key.namespace}/${key.name}` : key.name;
    const state = running.get(id) ?? { again: false };
    state.again = running.has(id);
    if (state.again) return;
    running.set(id, state);
    void reconcileOnce(id, key).then(() => {
      running.delete(id);
      if (state.again) enqueue(key);
    });
  }
  return enqueue;
}

export const hasCode = (error: unknown, code: number): boolean =>
  error instanceof k8s.ApiException && error.code === code;

export function ignoreNotFound(error: unknown): undefined {
  if (hasCode(error, 404)) return undefined;
  throw error;
}

/** An error's message, taken from the Status if the API server sent one. */
export function messageOf(error: unknown): string {
  if (!(error instanceof k8s.ApiException)) return error instanceof Error ? error.message : String(error);
  try {
    return (JSON.parse(String(error.body)) as k8s.V1Status).message ?? error.message;
  } catch {
    return error.message;
  }
}

function report(action: string, error: unknown): void {
  console.error(`${action} failed, and will be retried: ${messageOf(error)}`);
}
