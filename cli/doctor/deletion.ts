/** Reports the finalizers that keep a kcp workspace from being deleted, and the claims that block their removal. */
import { apiBindings, logicalClusters } from '../../lib/kube/kcp.ts';
import type { APIBinding, KubeObject, PermissionClaim } from '../../lib/kube/kcp-shapes.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { isAmong, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { claimedResource } from './bindings.ts';
import type { DoctorClient } from './client.ts';
import { logicalClusterTarget } from './lifecycle.ts';
import { displayName, type DoctorRun } from './run.ts';
import { formatDuration, formatList, shellQuote } from './wording.ts';
import { workspaces } from './workspace-resource.ts';

/** kcp copies the export's claims into the status. */
type Binding = APIBinding & { status?: { exportPermissionClaims?: PermissionClaim[] } };

/** kcp removes their finalizers itself, once what they hold is gone. */
const waitingForContent = [logicalClusters, apiBindings, workspaces];

/**
 * Checks a workspace if it is being deleted. It is read through the front-proxy, because an export's endpoint hides
 * what a rejected claim covers. A provider may not enter its tenants, so a refusal is no reason for a note.
 */
export async function checkDeletion(run: DoctorRun, name: string): Promise<void> {
  const entrance = run.clientForName(name);
  await entrance.check('its deletion', async () => {
    const cluster = await entrance
      .get<KubeObject>(logicalClusterTarget(entrance).path)
      .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
    const since = cluster?.metadata.deletionTimestamp;
    const workspace = since && (await entrance.findWorkspace(run.backend));
    if (!since || !workspace) return;
    const client = run.clientFor(workspace);
    const waitedMs = workspace.upstream.clock.now() - Date.parse(since);
    if (waitedMs < run.timeouts.stuckAfterMs) return client.note(`Its deletion began ${formatDuration(waitedMs)} ago.`);

    const served = (await client.kinds(workspace.discoveryCache)).filter(({ verbs }) => verbs.includes('list'));
    const kinds = served.filter((kind, index) => !isAmong([...waitingForContent, ...served.slice(0, index)], kind));
    const bindings = await client.list<Binding>(apiBindings);
    await Promise.all(
      kinds.map((kind) =>
        client.check(resourceName(kind), async () => {
          const held = (await client.list<KubeObject>(kind)).filter(
            ({ metadata }) => metadata.deletionTimestamp && metadata.finalizers?.length,
          );
          reportHeld(client, { kind, held, bindings, waitedMs });
        }),
      ),
    );
    const children = await client.list<KubeObject>(workspaces);
    await Promise.all(children.map(({ metadata }) => checkDeletion(run, `${displayName(workspace)}:${metadata.name}`)));
  });
}

interface HeldObjects {
  kind: Kind;
  held: readonly KubeObject[];
  bindings: readonly Binding[];
  waitedMs: number;
}

function reportHeld(client: DoctorClient, { kind, held, bindings, waitedMs }: HeldObjects): void {
  const [first] = held;
  if (!first) return;
  const resource = resourceName(kind);
  const names = held.map(({ metadata: { namespace, name } }) => (namespace ? `${namespace}/${name}` : name));
  const finalizers = [...new Set(held.flatMap(({ metadata }) => metadata.finalizers ?? []))];
  const finding = { code: 'deletion-stuck', object: `finalizers on ${resource}` } as const;
  const waited = `Its deletion has waited ${formatDuration(waitedMs)} for ${formatList(finalizers)} on ${resource} ${formatList(names)}.`;

  const [blocking] = bindings.flatMap((binding) => {
    const isOnKind = (claim: PermissionClaim): boolean => sameResource(claimedResource(claim), kind);
    const claim = binding.status?.exportPermissionClaims?.find(isOnKind);
    const answers = binding.spec.permissionClaims ?? [];
    const index = answers.findIndex(isOnKind);
    return claim && answers[index]?.state !== 'Accepted' ? [{ binding, claim, index, others: answers }] : [];
  });
  if (!blocking) {
    const { name, namespace } = first.metadata;
    return client.report({
      ...finding,
      cause: `${waited} No controller has removed that.`,
      fix: 'Start or repair the controller that owns the finalizer. If it is gone for good, skip its clean-up. Run there, for each object:',
      snippet: `kubectl patch ${shellQuote(resource)} ${shellQuote(name)}${namespace ? ` -n ${shellQuote(namespace)}` : ''} --type merge -p '{"metadata":{"finalizers":null}}'`,
    });
  }
  const { binding, claim, index, others } = blocking;
  const accepted = {
    ...claim,
    defaultSelector: undefined,
    selector: others[index]?.selector ?? { matchAll: true },
    state: 'Accepted',
  };
  const patch = { spec: { permissionClaims: [...others.filter((_, each) => each !== index), accepted] } };
  client.report({
    ...finding,
    cause:
      `${waited} APIBinding ${binding.metadata.name} ${index < 0 ? 'does not answer' : 'rejects'} its export's claim on ${resource}, ` +
      "so that export's controller cannot see them, and cannot remove a finalizer that it has set.",
    fix: 'Accept the claim until the controller has cleaned up, or remove the finalizers by hand and skip that. To accept, run there:',
    snippet: `kubectl patch apibinding ${shellQuote(binding.metadata.name)} --type merge -p ${shellQuote(JSON.stringify(patch))}`,
  });
}
