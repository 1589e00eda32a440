// The loop that an initializer and a terminator share: do the work in each waiting workspace, then remove this
// controller's name from its LogicalCluster.
import * as k8s from '@kubernetes/client-node';
import { config, ignoreNotFound, inform, workQueue } from '../control-loop.ts';
import { readSettings, type Settings } from './settings.ts';

type List = 'initializers' | 'terminators';

interface LogicalCluster {
  metadata: { name: string };
  status?: Partial<Record<List, string[]>>;
}

/** Returns whether the work is complete. If not, it runs again when the workspace's APIBindings change. */
type Work = (workspace: string, settings: Settings) => Promise<boolean>;

const clusterType = { group: 'core.kcp.io', version: 'v1alpha1', plural: 'logicalclusters' };
const bindingType = { group: 'apis.kcp.io', version: 'v1alpha2', plural: 'apibindings' };

const custom = config.makeApiClient(k8s.CustomObjectsApi);

/** In the flat view, workspace `alpha`'s LogicalCluster is `alpha--cluster`, and its APIBinding `alpha--widgets`. */
const workspaceOf = (flatName: string): string => flatName.replace(/--.*/, '');

/** The gateway shows only the workspaces that have this controller's name in `list`. */
export function serveWorkspaces(list: List, work: Work): void {
  async function reconcile({ name }: { name: string }): Promise<void> {
    const cluster = (await custom.getClusterCustomObject({ ...clusterType, name }).catch(ignoreNotFound)) as
      | LogicalCluster
      | undefined;
    const settings = await readSettings();
    const index = cluster?.status?.[list]?.indexOf(settings.id) ?? -1;
    if (index < 0 || !(await work(workspaceOf(name), settings))) return;
    // Other controllers take their own names off the same list, so the test guards the index.
    const path = `/status/${list}/${index}`;
    const body = [
      { op: 'test', path, value: settings.id },
      { op: 'remove', path },
    ];
    await custom.patchClusterCustomObjectStatus({ ...clusterType, name, body });
    console.log(`${workspaceOf(name)} no longer waits for ${settings.id}`);
  }

  const enqueue = workQueue(reconcile, ({ name }): unknown => clusters.get(name));
  const informOf = (type: typeof clusterType): k8s.ObjectCache<LogicalCluster> =>
    inform(
      { path: `/apis/${type.group}/${type.version}/${type.plural}` },
      () => custom.listClusterCustomObject(type),
      ({ metadata }) => enqueue({ name: `${workspaceOf(metadata.name)}--cluster` }),
    );
  const clusters = informOf(clusterType);
  informOf(bindingType);
}
