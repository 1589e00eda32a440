/** Checks an APIExport, and each workspace that has an APIBinding to it. */
import { apiBindings, apiExports } from '../../lib/kube/kcp.ts';
import type { APIBinding, APIExport } from '../../lib/kube/kcp-shapes.ts';
import { apiVersionOf, isAmong, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { withV1alpha2Spec } from '../../lib/kube/v1alpha1.ts';
import { memberUser } from '../../workspaces/fleet/member-user.ts';
import { grantedPart, rulesFor } from '../../workspaces/grants/grant.ts';
import type { Membership, Workspace } from '../../workspaces/membership.ts';
import { checkBound, checkClaims, claimedResource } from './bindings.ts';
import type { DoctorClient } from './client.ts';
import { compareKinds, type DiscoveredMember, reportUnserved, serves } from './kinds.ts';
import { checkRights, requiredForContent } from './rights.ts';
import { displayName, type DoctorRun } from './run.ts';
import { checkBlockedSchemaChanges, checkSchemaHistory } from './schema-changes.ts';
import { shellQuote } from './wording.ts';

export interface ExportInput {
  name: string;
  home: Workspace;
  membership: Membership;
  members: readonly DiscoveredMember[];
  /** The workspaces whose bindings can be read: on a fleet every reachable cluster, and on kcp the members. */
  requesters: readonly Workspace[];
  /** Whether membership is fully synced, so that no workspace outside `requesters` can have a binding. */
  complete: boolean;
}

export async function checkExport(run: DoctorRun, input: ExportInput): Promise<void> {
  const { name, membership, members } = input;
  const home = run.clientFor(input.home);
  const found = await home.list<APIExport>(apiExports, { fieldSelector: `metadata.name=${name}` });
  const [apiExport] = found.map(withV1alpha2Spec);
  if (!apiExport) return;
  checkSchemas(home, apiExport, membership);
  checkEventClaims(home, apiExport);
  if (run.onFleet)
    await Promise.all(
      members.map(({ client }) => client.check('CRDs', () => checkBlockedSchemaChanges(home, client, apiExport))),
    );
  else if (members.length > 0) await checkSchemaHistory(home, apiExport);

  const bindings = await Promise.all(
    input.requesters.map((workspace) => checkRequester(run, input, apiExport, workspace)),
  );
  if (input.complete && bindings.every((count) => count === 0)) reportUnbound(home, input);

  compareKinds(
    members,
    membership.baseline.exported,
    (kind, { member }) => grantedPart(kind, [member.grant]).length > 0,
  );
  for (const { member, client, kinds } of members) {
    for (const resource of (apiExport.spec?.permissionClaims ?? []).map(claimedResource)) {
      const isGranted = rulesFor(member.grant, { ...resource, verb: 'list' }).length > 0;
      if (isGranted && !serves({ kinds }, resource)) reportUnserved(client, resource);
    }
  }
  if (run.onFleet)
    await Promise.all(members.map(({ client, kinds }) => checkRights(client, requiredForContent(name, kinds))));
}

/** Checks a workspace's bindings to the export. Returns their number, or undefined if they cannot be read. */
async function checkRequester(
  run: DoctorRun,
  input: ExportInput,
  apiExport: APIExport,
  workspace: Workspace,
): Promise<number | undefined> {
  const { name, home, membership } = input;
  const client = run.clientFor(workspace);
  const bindsThisExport = ({ spec, status }: APIBinding): boolean =>
    spec?.reference?.export?.name === name &&
    (run.onFleet ? spec.reference.export.path || workspace.id : status?.apiExportClusterName) === home.id;
  return client.check('APIBindings', async () => {
    const bindings = (await client.list<APIBinding>(apiBindings)).filter(bindsThisExport);
    for (const binding of bindings) {
      if (membership.members.has(workspace.id)) {
        checkBound(client, binding);
        checkClaims(client, apiExport, binding);
      } else reportDenied(client, binding, input);
    }
    return bindings.length;
  });
}

function checkSchemas(home: DoctorClient, { metadata, spec }: APIExport, { baseline }: Membership): void {
  for (const { group, name: resource, schema } of spec?.resources ?? []) {
    if (isAmong(baseline.exported, { group, resource })) continue;
    home.report({
      code: 'export-schema-missing',
      object: `APIExport ${metadata.name}, resource ${resourceName({ group, resource })}`,
      cause: `There is no APIResourceSchema ${schema} that defines this resource and serves a version of it.`,
      fix: "Create that schema in the export's workspace, or name another in the export's spec.resources.",
    });
  }
}

function checkEventClaims(home: DoctorClient, { metadata, spec }: APIExport): void {
  const claimIn = (group: string) =>
    spec?.permissionClaims?.find((claim) => sameResource(claimedResource(claim), { group, resource: 'events' }));
  const eventsApiClaim = claimIn('events.k8s.io');
  if (!eventsApiClaim || claimIn('')) return;
  const patch = [
    {
      op: 'add',
      path: '/spec/permissionClaims/-',
      value: { group: '', resource: 'events', verbs: eventsApiClaim.verbs },
    },
  ];
  home.report({
    code: 'claim-lacks-core-events',
    object: `APIExport ${metadata.name}`,
    cause:
      'It claims events.events.k8s.io without core events. Recorders that use the core group get 403, and on kcp so ' +
      'does every write of an Event, though discovery lists both groups.',
    fix: 'Claim core events, which covers both groups, and have each binding accept that. Run there:',
    snippet: `kubectl patch apiexport ${shellQuote(metadata.name)} --type json -p ${shellQuote(JSON.stringify(patch))}`,
  });
}

function reportDenied(client: DoctorClient, { metadata }: APIBinding, { name, home }: ExportInput): void {
  const user = memberUser(client.workspace);
  client.report({
    code: 'binding-denied',
    object: `APIBinding ${metadata.name}`,
    cause: `This cluster may not bind APIExport ${name}, so it is no member, whatever the binding's status says.`,
    fix:
      `In ${home.id}, give user ${user.name} or group ${user.groups.join(' or ')} a ClusterRole with the verb bind on ` +
      `${resourceName(apiExports)} named ${name}. Or delete the binding.`,
  });
}

function reportUnbound(client: DoctorClient, { name, home }: ExportInput): void {
  const binding = {
    apiVersion: apiVersionOf(apiBindings),
    kind: 'APIBinding',
    metadata: { name },
    spec: { reference: { export: { path: displayName(home), name } } },
  };
  client.report({
    code: 'export-unbound',
    object: `APIExport ${name}`,
    cause: 'No workspace is bound to it, so its lists are empty and no workspace serves its kinds.',
    fix: 'Bind it, and accept its claims if it has any. Run in a workspace that should have it:',
    snippet: `echo ${shellQuote(JSON.stringify(binding))} | kubectl create -f -`,
  });
}
