import type { Clock } from '../lib/async/clock.ts';
import { failureLog, pollFiles } from '../lib/async/retry.ts';
import type { Log } from '../lib/log.ts';
import { isCurrent, type Kubeconfig, kubeconfigName, type KubeconfigSource, loadKubeconfig } from './kubeconfig.ts';

/**
 * Hands `apply` each new state of a kubeconfig and of the files that it names. One that does not load, or that `apply`
 * throws on, is logged once and changes nothing.
 *
 * A change counts once two polls agree: half of a file that is being written can be a valid kubeconfig with fewer
 * contexts.
 */
export async function followKubeconfig(
  source: KubeconfigSource,
  first: Kubeconfig,
  apply: (kubeconfig: Kubeconfig) => void,
  { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal },
): Promise<void> {
  let current = first;
  let candidate: Kubeconfig | undefined;
  const failures = failureLog((reason) => log.error({ reason }, 'kept the previous kubeconfig'));
  const check = async (): Promise<void> => {
    try {
      if (candidate && (await isCurrent(candidate))) {
        if (signal.aborted) return;
        apply(candidate);
        current = candidate;
        log.info({ kubeconfig: kubeconfigName(source) }, 'reloaded the kubeconfig');
      }
      candidate = undefined;
      if (await isCurrent(current)) failures.recovered();
      else candidate = await loadKubeconfig(source, current);
    } catch (error) {
      failures.failed(error);
    }
  };
  await pollFiles(check, { clock, signal });
}
