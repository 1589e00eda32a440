/** Chooses how a subtree's workspaces are read: from the shards' wildcards if the gateway may, and else one by one. */
import { sleep } from '../../../lib/async/clock.ts';
import { SharedWhileUsed } from '../../../lib/async/shared-while-used.ts';
import { backoff, failureLog } from '../../../lib/async/retry.ts';
import { apiExports, logicalClusters } from '../../../lib/kube/kcp.ts';
import { pathOf } from '../../../lib/kube/resource.ts';
import { hasCode, messageOf } from '../../../lib/kube/status.ts';
import { memoize } from '../../../lib/memo.ts';
import { getJson } from '../../../upstream/calls.ts';
import { metadataAccept } from '../../../upstream/informer.ts';
import type { Workspace } from '../../membership.ts';
import type { KcpBackend } from '../backend.ts';
import { readByShard, type ShardObject, shards, wildcardAt } from './by-shard.ts';
import { readByWorkspace } from './by-workspace.ts';
import { type Directory, workspaces } from './directory.ts';

/** The wildcards show all of a kcp, so its subtrees share one reading of them. */
const shardDirectories = memoize((kcp: KcpBackend) => new SharedWhileUsed<Directory>(kcp.servers.clock, 0));

/** Tries until kcp has answered. Resolves with nothing only if `signal` aborts. */
export async function openDirectory(
  kcp: KcpBackend,
  home: Workspace,
  signal: AbortSignal,
): Promise<Directory | undefined> {
  const subtree = home.path ?? home.id;
  const failures = failureLog((reason) => kcp.log.warn({ subtree, reason }, 'cannot open a subtree'));
  for (let tries = 0; !signal.aborted; await sleep(kcp.servers.clock, backoff(tries++), signal)) {
    try {
      const tenancy = await tenancyIdentity(kcp, signal);
      const reason = tenancy ? await whyNoWildcards(kcp, signal) : 'the gateway may not read the workspace root';
      if (tenancy && !reason) {
        kcp.log.info({ subtree }, 'following a subtree shard by shard');
        return shardDirectories(kcp).use(tenancy, (using) => readByShard(kcp, tenancy, using), signal);
      }
      kcp.log.info({ subtree, reason }, 'following a subtree workspace by workspace');
      return readByWorkspace(kcp, home.id, tenancy, signal);
    } catch (error) {
      if (!signal.aborted) failures.failed(error);
    }
  }
  return undefined;
}

/** Undefined if the gateway may not read it. */
const readInRoot = <T>(kcp: KcpBackend, path: string, signal: AbortSignal): Promise<T | undefined> =>
  getJson<T>(kcp.upstreamOf('root'), path, signal).catch((error: unknown) =>
    hasCode(error, 403, 404) ? undefined : Promise.reject(error),
  );

async function tenancyIdentity(kcp: KcpBackend, signal: AbortSignal): Promise<string | undefined> {
  const path = pathOf({ ...apiExports, name: workspaces.group });
  return (await readInRoot<{ status?: { identityHash?: string } }>(kcp, path, signal))?.status?.identityHash;
}

/** A shard that is down is no reason, if another answers: its workspaces would be down either way. */
async function whyNoWildcards(kcp: KcpBackend, signal: AbortSignal): Promise<string | undefined> {
  if (kcp.settings.shardContext === undefined) return 'no shardContext is set';
  const listed = await readInRoot<{ items: ShardObject[] }>(kcp, pathOf(shards), signal);
  if (!listed) return 'the gateway may not list the Shards in root';
  const path = pathOf(logicalClusters, new URLSearchParams({ limit: '1' }));
  const answers = await Promise.allSettled(
    listed.items.map(async ({ spec }) => {
      const wildcard = wildcardAt(kcp, spec.baseURL);
      if (!wildcard) throw new Error(`${spec.baseURL} is not trusted`);
      await getJson(wildcard, path, signal, metadataAccept('list'));
    }),
  );
  const errors = answers.flatMap((answer): unknown[] => (answer.status === 'rejected' ? [answer.reason] : []));
  const refusal = errors.find(
    (error) => !hasCode(error, 429, 503) || messageOf(error).includes('rejects the credentials'),
  );
  if (!refusal && errors.length < answers.length) return undefined;
  return `shardContext cannot read a shard's wildcard (${messageOf(refusal ?? errors[0] ?? 'there is no shard')})`;
}
