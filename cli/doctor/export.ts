/** An export, and each workspace that is bound to it or asks to be. */
import { memberUser } from '../../lib/kube/identity.ts';
import { type APIBinding, apiBindings, type APIExport, apiExports, endpointSlices } from '../../lib/kube/kcp.ts';
import { apiVersionOf, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { grantedPart, rulesFor } from '../../workspaces/grants/grant.ts';
import type { Workspace, Membership } from '../../workspaces/membership.ts';
import { checkBound, checkClaims, claimed } from './bindings.ts';
import { type Examination, nameOf } from './examination.ts';
import { compareKinds, reportUnserved, type Serving, serves } from './kinds.ts';
import { checkNeed, needForContent } from './rights.ts';
import { checkHeldChanges, checkSchemaHistory } from './schema-changes.ts';
import type { Visit } from './visit.ts';
import { shellWord } from './wording.ts';

export interface OpenExport {
  name: string;
  home: Workspace;
  membership: Membership;
  members: readonly Serving[];
  /** The workspaces whose bindings can be read: on a fleet every cluster that answers, and on kcp the members. */
  requesters: readonly Workspace[];
  /** Whether no other workspace can have a binding. */
  complete: boolean;
}

export async function checkExport(exam: Examination, open: OpenExport): Promise<void> {
  const { name, membership, members } = open;
  const home = exam.visit(open.home);
  const [apiExport] = await home.list<APIExport>(apiExports, { fieldSelector: `metadata.name=${name}` });
  if (!apiExport) return;
  checkSchemas(home, apiExport, membership);
  checkEventClaims(home, apiExport);
  if (exam.onFleet)
    await Promise.all(members.map(({ visit }) => visit.check('CRDs', () => checkHeldChanges(home, visit, apiExport))));
  else if (members.length > 0) await checkSchemaHistory(home, apiExport);

  const bindings = await Promise.all(
    open.requesters.map((workspace) => checkRequester(exam, open, apiExport, workspace)),
  );
  if (open.complete && bindings.every((count) => count === 0)) await reportUnbound(exam, open);

  compareKinds(
    members,
    membership.baseline.exported,
    (kind, { member }) => grantedPart(kind, [member.grant]).length > 0,
  );
  for (const { member, visit, kinds } of members) {
    for (const resource of (apiExport.spec?.permissionClaims ?? []).map(claimed)) {
      const isGranted = rulesFor(member.grant, { ...resource, verb: 'list' }).length > 0;
      if (isGranted && !serves({ kinds }, resource)) reportUnserved(visit, resource);
    }
  }
  if (exam.onFleet) await Promise.all(members.map(({ visit, kinds }) => checkNeed(visit, needForContent(name, kinds))));
}

/** Gives the number of its bindings to the export, if they can be read. */
async function checkRequester(
  exam: Examination,
  open: OpenExport,
  apiExport: APIExport,
  workspace: Workspace,
): Promise<number | undefined> {
  const { name, home, membership } = open;
  const visit = exam.visit(workspace);
  const isOwn = ({ spec, status }: APIBinding): boolean =>
    spec?.reference?.export?.name === name &&
    (exam.onFleet ? spec.reference.export.path || workspace.id : status?.apiExportClusterName) === home.id;
  return visit.check('APIBindings', async () => {
    const bindings = (await visit.list<APIBinding>(apiBindings)).filter(isOwn);
    for (const binding of bindings) {
      if (membership.members.has(workspace.id)) {
        checkBound(visit, binding);
        checkClaims(visit, apiExport, binding);
      } else reportDenied(visit, binding, open);
    }
    return bindings.length;
  });
}

function checkSchemas(home: Visit, { metadata, spec }: APIExport, { baseline }: Membership): void {
  for (const { group, name: resource, schema } of spec?.resources ?? []) {
    if (baseline.exported.some((kind) => sameResource(kind, { group, resource }))) continue;
    home.report({
      code: 'export-schema-missing',
      object: `APIExport ${metadata.name}, resource ${resourceName({ group, resource })}`,
      cause: `There is no APIResourceSchema ${schema} that defines this resource and serves a version of it.`,
      fix: "Create that schema in the export's workspace, or name another in the export's spec.resources.",
    });
  }
}

function checkEventClaims(home: Visit, { metadata, spec }: APIExport): void {
  const claimIn = (group: string) =>
    spec?.permissionClaims?.find((claim) => sameResource(claimed(claim), { group, resource: 'events' }));
  const newer = claimIn('events.k8s.io');
  if (!newer || claimIn('')) return;
  const patch = [
    { op: 'add', path: '/spec/permissionClaims/-', value: { group: '', resource: 'events', verbs: newer.verbs } },
  ];
  home.report({
    code: 'claim-lacks-core-events',
    object: `APIExport ${metadata.name}`,
    cause:
      'It claims events.events.k8s.io without core events. Recorders that use the core group get 403, and on kcp so ' +
      'does every write of an Event, though discovery lists both groups.',
    fix: 'Claim core events, which covers both groups, and have each binding accept that. Run there:',
    snippet: `kubectl patch apiexport ${shellWord(metadata.name)} --type json -p ${shellWord(JSON.stringify(patch))}`,
  });
}

function reportDenied(visit: Visit, { metadata }: APIBinding, { name, home }: OpenExport): void {
  const user = memberUser(visit.workspace);
  visit.report({
    code: 'binding-denied',
    object: `APIBinding ${metadata.name}`,
    cause: `This cluster may not bind APIExport ${name}, so it is no member, whatever the binding's status says.`,
    fix:
      `In ${home.id}, give user ${user.name} or group ${user.groups.join(' or ')} a ClusterRole with the verb bind on ` +
      `${resourceName(apiExports)} named ${name}. Or delete the binding.`,
  });
}

async function reportUnbound(exam: Examination, { name, home }: OpenExport): Promise<void> {
  const visit = exam.visit(home);
  const finding = { code: 'export-unbound', object: `APIExport ${name}` } as const;
  const reference = { export: { path: nameOf(home), name } };
  if (exam.onFleet || (await visit.list(endpointSlices, { fieldSelector: `metadata.name=${name}` })).length > 0) {
    const binding = {
      apiVersion: apiVersionOf(apiBindings),
      kind: 'APIBinding',
      metadata: { name },
      spec: { reference },
    };
    visit.report({
      ...finding,
      cause: 'No workspace is bound to it, so its lists are empty and no workspace serves its kinds.',
      fix: 'Bind it, and accept its claims if it has any. Run in a workspace that should have it:',
      snippet: `echo ${shellWord(JSON.stringify(binding))} | kubectl create -f -`,
    });
  } else {
    visit.report({
      ...finding,
      cause:
        'It has no APIExportEndpointSlice of the same name, so the gateway cannot find the workspaces bound to it.',
      fix: `Create an APIExportEndpointSlice named ${name} there, with the spec ${JSON.stringify(reference)}.`,
    });
  }
}
