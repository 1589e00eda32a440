/** A folder of kubeconfigs. Each file is a cluster of the file's name, since many tools give every context the same one. */
import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../../lib/async/live.ts';
import { pollFiles } from '../../../lib/async/retry.ts';
import { messageOf } from '../../../lib/kube/status.ts';
import {
  defaultContext,
  isCurrent,
  type Kubeconfig,
  loadKubeconfig,
  usableContext,
} from '../../../upstream/kubeconfig.ts';
import { type Access, accessBy, type Entry, type InventoryState } from './inventory.ts';

/** Hidden files, which include a mounted Secret's own links, and what lies beside kubeconfigs or is left by editors. */
const ignored = /^[.#]|~$|\.(crt|key|pem|token|md|txt|bak|orig|tmp|swp|lock)$/i;
const extension = /(\.(kubeconfig|config|conf|ya?ml|json))+$/i;
const maxFileBytes = 2 ** 20;

/** A change counts once two polls agree, so that a file is not taken while it is being written or replaced. */
export function followFolder(folder: string, options: { clock: Clock; signal: AbortSignal }): Live<InventoryState> {
  const state = new LiveValue<InventoryState>({});
  const loaded = new Map<string, Kubeconfig>();
  let last: InventoryState | undefined;
  const check = async (): Promise<void> => {
    const next = await entriesIn(resolve(folder), loaded).then(
      (entries) => ({ entries }),
      (error: unknown) => ({ failure: messageOf(error) }),
    );
    if (isDeepStrictEqual(next, last ?? next) && !isDeepStrictEqual(next, state.value)) state.set(next);
    last = next;
  };
  void check().then(() => pollFiles(check, options));
  return state;
}

/** `loaded` holds the last poll's kubeconfigs by path, so that only those that changed are parsed. */
async function entriesIn(folder: string, loaded: Map<string, Kubeconfig>): Promise<Entry[]> {
  const found = new Map<string, Entry>();
  for (const file of (await readdir(folder)).filter((name) => !ignored.test(name)).sort()) {
    const path = join(folder, file);
    const info = await stat(path).catch(() => undefined);
    if (info && !info.isFile()) continue;
    const access =
      (info?.size ?? 0) > maxFileBytes ? { problem: `${path} is larger than 1 MiB.` } : await accessIn(path, loaded);
    found.set(path, { key: `folder${path}`, name: file.replace(extension, ''), ...access });
  }
  for (const path of loaded.keys()) if (!found.has(path)) loaded.delete(path);
  // A token or a certificate that a kubeconfig names is no cluster.
  const named = new Set([...loaded].flatMap(([path, { files }]) => [...files.keys()].filter((file) => file !== path)));
  return [...found].flatMap(([path, entry]) => (named.has(path) ? [] : entry));
}

async function accessIn(path: string, loaded: Map<string, Kubeconfig>): Promise<Access> {
  try {
    const known = loaded.get(path);
    const kubeconfig = known && (await isCurrent(known)) ? known : await loadKubeconfig([path]);
    loaded.set(path, kubeconfig);
    return accessBy(() => {
      const connection = usableContext(kubeconfig, defaultContext(kubeconfig) ?? '');
      if (connection) return connection;
      throw new Error(`${path} must have a current context, or only one context.`);
    });
  } catch (error) {
    return { problem: messageOf(error) };
  }
}
