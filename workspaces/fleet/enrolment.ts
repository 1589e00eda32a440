/** Gives each entry of a fleet's kubeconfig and inventories its workspace id and its labels. */
import { createHash } from 'node:crypto';
import type { MemberLabels } from '../../lib/kube/member-labels.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { Labels } from '../../lib/kube/selectors.ts';
import type { Entry } from './inventory/inventory.ts';

export type Enrolled = Entry & { id: WorkspaceId; labels: MemberLabels };

export interface EnrolmentOptions {
  /** The context that is home. */
  context: string;
  /** The config's `workspaces`. */
  workspaces: Readonly<Record<string, { id?: string; labels?: Labels; required?: boolean }>>;
}

const maxIdLength = 253;
const mend = 'under "workspaces" in the config file.';

export const idOfContext = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');

/**
 * `groups` are the kubeconfig's entries and then each inventory's. An id that several want goes to home, else to the
 * entry that `holders` has for it, else to the earliest group, but last to one that a tenant can edit. In the kubeconfig, one that has the id as its name or
 * from the config comes first. Each of the others is broken, and gets the id with a hash of its key after it.
 */
export function enrol(
  groups: readonly (readonly Entry[])[],
  holders: ReadonlyMap<WorkspaceId, string>,
  { context: home, workspaces, hasUnread = false }: EnrolmentOptions & { hasUnread?: boolean },
): Enrolled[] {
  const configOf = ({ key }: Entry) => (Object.hasOwn(workspaces, key) ? workspaces[key] : undefined);
  const wantedBy = (entry: Entry): WorkspaceId => configOf(entry)?.id ?? idOfContext(entry.name);
  const contexts = new Set(groups[0]);
  const rankOf = (entry: Entry): number => {
    if (entry.key === home) return 0;
    if (holders.get(wantedBy(entry)) === entry.key) return 1;
    if (entry.labels?.isPartial) return 4;
    return contexts.has(entry) && (configOf(entry)?.id || wantedBy(entry) === entry.name) ? 2 : 3;
  };

  // Two inventories may cover the same object.
  const byKey = new Map<string, Entry>();
  for (const entry of groups.flat()) if (!byKey.has(entry.key)) byKey.set(entry.key, entry);
  const entries = [...byKey.values()].filter(({ isHome }) => !isHome);
  const aboutHome = [...byKey.values()].filter(({ isHome }) => isHome).reverse();
  const winners = new Map<WorkspaceId, Entry>();
  for (const entry of [...entries].sort((a, b) => rankOf(a) - rankOf(b)))
    if (!winners.has(wantedBy(entry))) winners.set(wantedBy(entry), entry);

  return entries.map((entry): Enrolled => {
    const { key, name } = entry;
    const isRequired = entry.isRequired || configOf(entry)?.required;
    const sources = entry.key === home ? aboutHome : [entry];
    const merged = (part: 'all' | 'trusted'): Labels =>
      Object.assign({}, ...sources.map(({ labels }) => labels?.[part]), configOf(entry)?.labels) as Labels;
    // An inventory that has not been read may have labels for home.
    const isPartial = sources.some(({ labels }) => labels?.isPartial) || (key === home && hasUnread);
    const labels = { all: merged('all'), trusted: merged('trusted'), isPartial };
    const id = wantedBy(entry);
    const winner = winners.get(id);
    const isValid = id !== '' && id.length <= maxIdLength;
    if (isValid && winner === entry) return { ...entry, isRequired, id, labels };
    const problem = isValid
      ? `"${winner?.key}" and "${key}" both become the workspace id "${id}". Give one another id ${mend}`
      : `No workspace id can be made of the name of "${key}". Give it one ${mend}`;
    const hash = createHash('sha256').update(key).digest('hex').slice(0, 8);
    let spare = `${isValid ? id : 'unnamed'}-${hash}`;
    while (winners.has(spare)) spare += '0';
    return { key, name, isRequired, problem, id: spare, labels };
  });
}
