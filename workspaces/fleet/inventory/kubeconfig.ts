import type { Clock } from '../../../lib/async/clock.ts';
import type { Log } from '../../../lib/log.ts';
import type { Kubeconfig, KubeconfigSource } from '../../../upstream/kubeconfig.ts';
import { followKubeconfig } from '../../../upstream/kubeconfig-reload.ts';
import type { Inventory } from './inventory.ts';

/** Each context of a kubeconfig is a cluster. `loaded` is what `source` holds now. */
export function kubeconfigInventory(
  source: KubeconfigSource,
  loaded: Kubeconfig,
  { clock, log }: { clock: Clock; log: Log },
): Inventory {
  return {
    initial: loaded.contexts,
    follow: (apply, signal) =>
      followKubeconfig(source, loaded, ({ contexts }) => apply(contexts), { clock, log, signal }),
  };
}
