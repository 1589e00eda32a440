/** The gateway's own API: one read-only Member for each workspace that a caller may see. */
import type { Column } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import type { Labels } from '../../lib/kube/selectors.ts';
import type { Readiness } from '../../upstream/health.ts';

/** These are about a fleet's entry and not its server. Only the second fails lists. */
export const entryReasons = ['LeftOut', 'Misconfigured'] as const;

export type MemberReadiness = Omit<Readiness, 'reason'> & {
  reason: Readiness['reason'] | (typeof entryReasons)[number];
};

export interface MemberObject {
  apiVersion: string;
  kind: string;
  metadata: { name: string; uid: string; resourceVersion: string; labels: Labels; annotations: Labels };
  spec: { id: string; path?: string; type?: string; shard?: string; server?: { url: string; caData?: string } };
  status: { phase?: string; conditions: [MemberReadiness & { type: 'Ready' }] };
}

export const memberKind: Kind = {
  group: 'wildgate.dev',
  version: 'v1alpha1',
  resource: 'members',
  kind: 'Member',
  singular: 'member',
  namespaced: false,
  verbs: ['get', 'list', 'watch'],
  subresources: [],
};

export const memberColumns: readonly Column[] = [
  { name: 'Name', type: 'string', format: 'name' },
  { name: 'Path', type: 'string' },
  { name: 'Ready', type: 'string' },
  { name: 'Reason', type: 'string' },
  { name: 'Shard', type: 'string', priority: 1 },
  { name: 'Server', type: 'string', priority: 1 },
  { name: 'Type', type: 'string', priority: 1 },
  { name: 'Phase', type: 'string', priority: 1 },
];

export const memberCells = ({ spec, status }: MemberObject): unknown[] => {
  const [{ status: ready, reason }] = status.conditions;
  const cells = [spec.id, spec.path, ready, reason, spec.shard, spec.server?.url, spec.type, status.phase];
  return cells.map((cell) => cell ?? '');
};

const text = (description: string): object => ({ type: 'string', description });
const struct = (description: string, properties: object): object => ({ type: 'object', description, properties });

/** For `kubectl explain`. */
export const memberSchema = struct('A workspace of this virtual workspace, and its health.', {
  spec: struct('Where the workspace is.', {
    id: text("The workspace's id, which prefixes its names in the flat view."),
    path: text("The workspace's path. On a fleet it is the id."),
    type: text("In a subtree, its Workspace's type."),
    shard: text('On kcp, the shard that holds it: its name in a subtree, and its address on exports and lifecycles.'),
    server: struct('How to reach it without the gateway. Only at the root and in a subtree.', {
      url: text("Its API server's URL."),
      caData: text("That server's CA, as PEM in base64."),
    }),
  }),
  status: struct('What the gateway has seen of it.', {
    phase: text("In a subtree, its Workspace's phase."),
    conditions: {
      type: 'array',
      description: "Ready tells whether the workspace's server passes its readiness check.",
      items: struct('A condition.', {
        type: text('Always Ready.'),
        status: text('True, False, or Unknown before the first answer.'),
        reason: text('The state in one word.'),
        message: text('Why it is not ready.'),
        lastTransitionTime: text('When this replica saw the status change.'),
      }),
    },
  }),
});
