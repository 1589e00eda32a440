/** Opens the inventories that the config names, and applies the settings that all types have. */
import type { InventorySettings } from '../../../config/inventory.ts';
import { derive, type Live } from '../../../lib/async/live.ts';
import { matchesLabels, parseLabelSelector } from '../../../lib/kube/selectors.ts';
import { followArgoCd } from './argocd.ts';
import { followClusterApi } from './cluster-api.ts';
import { followClusterProfiles } from './cluster-profile.ts';
import { followFolder } from './folder.ts';
import type { Entry, Inventory, InventoryState } from './inventory.ts';
import { followMulticlusterRuntime } from './multicluster-runtime.ts';
import type { Reading } from './objects.ts';

const readers: Record<InventorySettings['type'], (reading: Reading) => Live<InventoryState>> = {
  'cluster-api': followClusterApi,
  argocd: followArgoCd,
  'multicluster-runtime': followMulticlusterRuntime,
  'cluster-profile': followClusterProfiles,
  folder: ({ settings: { path = '' }, home: { clock }, signal }) => followFolder(path, { clock, signal }),
};

export function openInventory(settings: InventorySettings): Inventory {
  const { type, namespace, path, selector = '', prefix = '', labels: own } = settings;
  const requirements = parseLabelSelector(selector);
  const isSelected = ({ labels }: Entry): boolean => matchesLabels(requirements, labels?.all ?? {});
  const adopt = (entry: Entry): Entry =>
    entry.isHome
      ? entry
      : {
          ...entry,
          name: prefix + entry.name,
          labels: {
            ...entry.labels,
            all: { ...entry.labels?.all, ...own },
            trusted: { ...entry.labels?.trusted, ...own },
          },
        };
  return {
    name: `${type} in ${namespace ?? path}`,
    follow: (home, signal) =>
      derive(readers[type]({ home, settings, signal }), ({ entries, failure }) => ({
        entries: entries?.filter(isSelected).map(adopt),
        failure,
      })),
  };
}
