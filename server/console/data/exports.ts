/** The list of exports, and one export's tenants. */
import { badParameter } from '../../../lib/kube/errors.ts';
import type { APIBinding } from '../../../lib/kube/kcp-shapes.ts';
import type { Member } from '../../../workspaces/membership.ts';
import { formatEndpoint, parseAddress } from '../../../workspaces/virtual/address.ts';
import { traitsOf } from '../../../workspaces/virtual/definitions.ts';
import type { VirtualWorkspaceClient } from '../../../workspaces/virtual-workspace-client.ts';
import { type FoundExports, searchLimits } from '../export-search.ts';
import { displayName, firstOf } from '../text.ts';
import { grantOf, offersOf } from './grants.ts';
import { listMembers, memberRow, searchMembers, unsyncedOf } from './members.ts';
import { pageOf, searched } from './paging.ts';
import type { ExportRow, ExportsTab, ExportTab } from './shapes.ts';
import type { Visit } from './visit.ts';

const maxBindings = 10;

export async function exportsTab(visit: Visit, query: URLSearchParams): Promise<ExportsTab> {
  const found = visit.seesMany ? await visit.services.lookups.exportsFor(visit.caller) : undefined;
  const rows = new Map<string, ExportRow>();
  for (const { home, name, resources, claims } of found?.exports ?? []) {
    const path = formatEndpoint({ type: 'apiexport', workspace: home.id, name });
    rows.set(path, { path, name, home: displayName(home), resources, claims });
  }
  for (const virtualWorkspace of await visit.virtualWorkspaces()) {
    if (!virtualWorkspace.traits.exportsKinds) continue;
    const row = exportRow(virtualWorkspace);
    rows.set(row.path, row);
  }
  const all = [...rows.values()].sort((a, b) => a.name.localeCompare(b.name) || a.home.localeCompare(b.home));
  const matching = searched(all, query, ({ name, home, resources, claims }) => [name, home, ...resources, ...claims]);
  return { ...pageOf(matching, query, (row) => row), notes: visit.seesMany ? notesOn(found, visit) : [] };
}

function notesOn(found: FoundExports | undefined, { isOperator }: Visit): string[] {
  if (!found) return ['During a recording or a replay, only the exports in use are listed.'];
  const { unread, isCut } = found;
  const which = isOperator ? firstOf(unread, 10).join(', ') : 'some workspaces';
  return [
    unread.length > 0 && `Exports that no client uses may be missing, because the gateway could not read ${which}.`,
    isCut &&
      `The search ends at ${searchLimits.workspaces} workspaces, ${searchLimits.exportsPerWorkspace} exports in each, and ${searchLimits.exports} in all. Any other export is listed once a client uses it.`,
  ].filter((note) => note !== false);
}

function exportRow(virtualWorkspace: VirtualWorkspaceClient): ExportRow {
  const { endpoint, home, baseline } = virtualWorkspace;
  const offers = offersOf(baseline);
  return {
    path: formatEndpoint(endpoint),
    name: endpoint.type === 'root' ? '' : endpoint.name,
    home: home.name,
    resources: offers.filter(({ isClaim }) => !isClaim).map(({ name }) => name),
    claims: offers.filter(({ isClaim }) => isClaim).map(({ name }) => name),
    tenants: virtualWorkspace.members().length,
  };
}

/** The export that the query's `path` names. */
export function openExport(visit: Visit, query: URLSearchParams): Promise<VirtualWorkspaceClient> {
  const path = query.get('path') ?? '';
  const { endpoint } = parseAddress(path);
  if (!traitsOf(endpoint).exportsKinds) throw badParameter('path', path, "it must be an export's");
  return visit.open(endpoint);
}

export async function exportTab(visit: Visit, query: URLSearchParams): Promise<ExportTab> {
  const virtualWorkspace = await openExport(visit, query);
  const row = exportRow(virtualWorkspace);
  const offers = offersOf(virtualWorkspace.baseline);
  const isKcp = !virtualWorkspace.home.hasOwnServer;
  const tenants = searchMembers(await listMembers(visit, virtualWorkspace), query);

  // With a claim on apibindings, kcp lists a tenant's bindings to other exports too.
  const bindingsOf = (member: Member | undefined): APIBinding[] =>
    ((member?.requests ?? []) as readonly APIBinding[]).filter(
      ({ spec, status }) =>
        spec.reference?.export?.name === row.name &&
        (!isKcp || status?.apiExportClusterName === virtualWorkspace.home.id),
    );
  return {
    ...pageOf(tenants, query, (listed) => {
      const bindings = bindingsOf(listed.member);
      const grants = offers.map((offer) =>
        grantOf(offer, listed.member?.grant ?? [], bindings.slice(0, maxBindings), isKcp),
      );
      return {
        ...memberRow(visit, listed),
        bindings: firstOf(
          bindings.map(({ metadata }) => metadata.name),
          maxBindings,
        ),
        isBound: grants.every(({ extent }, index) => offers[index]?.isClaim || extent !== 'none'),
        grants,
      };
    }),
    export: row,
    unsynced: unsyncedOf(visit, virtualWorkspace),
  };
}
