import { readFile } from 'node:fs/promises';
import { type Clock, ticks } from '../lib/async/clock.ts';
import type { Log } from '../lib/log.ts';
import { messageOf } from '../lib/kube/status.ts';
import { decodeText } from '../lib/codec/text.ts';
import { type Kubeconfig, kubeconfigName, type KubeconfigSource, loadKubeconfig } from './kubeconfig.ts';

const intervalMs = 1000;

/**
 * Hands `apply` each new state of a kubeconfig and of the files that it names. One that does not load, or that `apply`
 * throws on, is logged once and changes nothing.
 *
 * It polls, because mounted Secrets change by a swap of symbolic links that file watchers miss. A change counts once two
 * polls agree: half of a file that is being written can be a valid kubeconfig with fewer contexts.
 */
export async function followKubeconfig(
  source: KubeconfigSource,
  first: Kubeconfig,
  apply: (kubeconfig: Kubeconfig) => void,
  { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal },
): Promise<void> {
  let current = first;
  let candidate: Kubeconfig | undefined;
  let complaint: string | undefined;
  for await (const _ of ticks(clock, intervalMs, signal)) {
    try {
      if (candidate && (await isCurrent(candidate))) {
        if (signal.aborted) return;
        apply(candidate);
        current = candidate;
        log.info({ kubeconfig: kubeconfigName(source) }, 'reloaded the kubeconfig');
      }
      candidate = undefined;
      if (await isCurrent(current)) complaint = undefined;
      else candidate = await loadKubeconfig(source, current);
    } catch (error) {
      if (complaint !== messageOf(error)) log.error({ reason: messageOf(error) }, 'kept the previous kubeconfig');
      complaint = messageOf(error);
    }
  }
}

async function isCurrent({ files }: Kubeconfig): Promise<boolean> {
  for (const [path, content] of files) {
    if (
      (await readFile(path)
        .then(decodeText)
        .catch(() => undefined)) !== content
    )
      return false;
  }
  return true;
}
