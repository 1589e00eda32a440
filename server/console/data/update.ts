/** Puts together one update of the page. */
import type { Caller } from '../../../auth/caller.ts';
import { badParameter } from '../../../lib/kube/errors.ts';
import { StatusError } from '../../../lib/kube/status.ts';
import { exportsTab, exportTab } from './exports.ts';
import { isFailing, type Listed, listMembers, memberRow, membersTab } from './members.ts';
import { recentRefusals, refusalsTab } from './refusals.ts';
import type { OverviewTab, Summary, TabName, Tabs, Update } from './shapes.ts';
import type { Visit } from './visit.ts';
import { watchesTab } from './watches.ts';

const shownInOverview = 3;

const tabs: { [Name in TabName]: (visit: Visit, query: URLSearchParams) => Tabs[Name] | Promise<Tabs[Name]> } = {
  overview: overviewTab,
  refusals: refusalsTab,
  members: membersTab,
  watches: watchesTab,
  exports: exportsTab,
  export: exportTab,
};

const isTab = (name: string): name is TabName => Object.hasOwn(tabs, name);

export async function updateFor(visit: Visit, query: URLSearchParams): Promise<Update> {
  const name = query.get('tab') ?? 'overview';
  if (!isTab(name)) throw badParameter('tab', name, `it must be one of ${Object.keys(tabs).join(', ')}`);
  const summary = await summaryOf(visit);
  try {
    return { summary, content: await tabs[name](visit, query) };
  } catch (error) {
    if (error instanceof StatusError) return { summary, problem: error.message };
    throw error;
  }
}

/** Each workspace once, and as failing if it is so anywhere. Or the reason that the members are not known. */
async function allMembers(visit: Visit): Promise<{ members: Listed[]; problem?: string }> {
  try {
    const lists = await Promise.all((await visit.virtualWorkspaces()).map((each) => listMembers(visit, each)));
    const byId = new Map<string, Listed>();
    for (const member of lists.flat()) if (!byId.has(member.id) || isFailing(member)) byId.set(member.id, member);
    return { members: [...byId.values()] };
  } catch (error) {
    // The refusals and the watches matter most when the caller's virtual workspace cannot be opened.
    if (error instanceof StatusError) return { members: [], problem: error.message };
    throw error;
  }
}

async function summaryOf(visit: Visit): Promise<Summary> {
  const { members, problem } = await allMembers(visit);
  return {
    now: visit.now,
    caller: visit.caller.user.name,
    confinement: visit.isOperator ? undefined : confinementOf(visit.caller),
    workers: visit.services.settings.workers,
    members: members.length,
    unhealthyMembers: members.filter(isFailing).length,
    membersProblem: problem,
    watches: visit.streams().length,
    refusalGroups: (await recentRefusals(visit)).length,
  };
}

async function overviewTab(visit: Visit): Promise<OverviewTab> {
  const { members } = await allMembers(visit);
  return {
    traffic: visit.traffic(),
    refusals: (await recentRefusals(visit)).slice(0, shownInOverview),
    unhealthy: members
      .filter(isFailing)
      .slice(0, shownInOverview)
      .map((listed) => memberRow(visit, listed)),
  };
}

function confinementOf({ scope: { path, workspaces, selector, shard, endpointSlice } }: Caller): string[] {
  return [
    path,
    workspaces && `workspaces ${workspaces.join(', ')}`,
    selector && `members labelled ${selector}`,
    endpointSlice && `endpoint slice ${endpointSlice}`,
    shard && `shard ${shard.index}/${shard.count}`,
  ].filter((part) => part !== undefined);
}
