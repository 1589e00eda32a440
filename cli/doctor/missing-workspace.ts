/** Finds a workspace on kcp, and tells a mistyped path from missing rights, which kcp answers alike. */
import { closest, distance } from 'fastest-levenshtein';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { hasCode } from '../../lib/kube/status.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { workspaces } from './workspace-resource.ts';
import type { DoctorRun } from './run.ts';
import { formatList } from './wording.ts';

const rightsFile = 'deploy/rbac/kcp/workspace.yaml';

/** Finds a workspace by id or path. If that fails, reports why and returns undefined. */
export function findKcpWorkspace(run: DoctorRun, name: string): Promise<Workspace | undefined> {
  const client = run.clientForName(name);
  return client.check('its LogicalCluster', async () => {
    const workspace = await client.findWorkspace(run.backend);
    if (!workspace) client.report({ code: 'not-found', object: `workspace ${name}`, ...(await explain(run, name)) });
    return workspace;
  });
}

/** Asks the nearest ancestor whose children can be listed. */
async function explain(run: DoctorRun, path: string): Promise<{ cause: string; fix: string }> {
  const segments = path.split(':');
  for (let depth = segments.length - 1; depth > 0; depth--) {
    const [parent, child = '', below] = [
      segments.slice(0, depth).join(':'),
      segments[depth],
      segments.slice(depth + 1),
    ];
    const children = await childNames(run, parent);
    if (!children) continue;
    if (!children.includes(child)) {
      const nearest = closest(child, children) as string | undefined;
      const isNear = nearest !== undefined && distance(child, nearest) <= Math.max(2, child.length / 4);
      return {
        cause: `It does not exist: ${parent} has no workspace ${child}. It has ${formatList(children) || 'none'}.`,
        fix: `Correct the path.${isNear ? ` Did you mean ${[parent, nearest, ...below].join(':')}?` : ''}`,
      };
    }
    if (below.length > 0) break;
    return {
      cause: "It exists, but is not ready, or the kubeconfig's user may not get its LogicalCluster.",
      fix: `Look at the Workspace ${child} in ${parent}, or give the user the rights in ${rightsFile} there.`,
    };
  }
  return {
    cause: "It does not exist, or the kubeconfig's user may not get its LogicalCluster: kcp answers both alike.",
    fix: `Correct the path, or give the user the rights in ${rightsFile} there.`,
  };
}

async function childNames(run: DoctorRun, parent: string): Promise<string[] | undefined> {
  try {
    return (await run.clientForName(parent).list<KubeObject>(workspaces)).map(({ metadata }) => metadata.name);
  } catch (error) {
    if (hasCode(error, 403)) return undefined;
    throw error;
  }
}
