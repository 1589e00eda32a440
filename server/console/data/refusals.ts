import { pageOf, searched } from './paging.ts';
import { recentMinutes, type RefusalFilter, type RefusalGroup, refusalFilters, type RefusalsTab } from './shapes.ts';
import type { Visit } from './visit.ts';

const maxChoices = 200;

export const recentRefusals = async (visit: Visit): Promise<RefusalGroup[]> =>
  (await visit.refusals()).filter(({ lastAt }) => visit.now - lastAt < recentMinutes * 60_000);

export async function refusalsTab(visit: Visit, query: URLSearchParams): Promise<RefusalsTab> {
  const all = await (query.has('recent') ? recentRefusals(visit) : visit.refusals());
  const filtered = all.filter((group) =>
    refusalFilters.every((field) => !query.get(field) || query.get(field) === group[field]),
  );
  const found = searched(filtered, query, (group) => [
    ...refusalFilters.map((field) => group[field]),
    group.type === 'review' ? 'webhook review' : group.place?.title,
    group.object,
    group.reason,
    group.fix,
    group.requestId,
  ]);
  const choicesOf = (field: RefusalFilter): string[] =>
    [...new Set(all.map((group) => group[field]))].filter(Boolean).slice(0, maxChoices).sort();
  return {
    ...pageOf(found, query, (group) => group),
    choices: {
      caller: choicesOf('caller'),
      verb: choicesOf('verb'),
      resource: choicesOf('resource'),
      workspace: choicesOf('workspace'),
      code: choicesOf('code'),
    },
  };
}
