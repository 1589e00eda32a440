/** Decides which traffic rules apply to a request, and under which key each counts it. */
import type { Limit } from '../../config/traffic.ts';
import { type ApiRequest, isLease, resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';

/** What rules match on. A list or a watch across members has no workspace. */
export interface Subject {
  /** `key` tells apart callers that share a name. */
  caller: { name: string; key: string };
  workspace?: { id: WorkspaceId; path?: string };
  request: Pick<ApiRequest, 'verb' | 'group' | 'resource' | 'subresource'>;
}

const matchesPattern = (pattern: string, value: string): boolean =>
  pattern.endsWith('*') ? value.startsWith(pattern.slice(0, -1)) : value === pattern;

const matchesAny = (patterns: readonly string[] | undefined, ...values: (string | undefined)[]): boolean =>
  patterns?.some((pattern) => values.some((value) => value !== undefined && matchesPattern(pattern, value))) ?? true;

export function matches(match: Limit['match'], { caller, workspace, request }: Subject): boolean {
  const { verb, group, resource, subresource } = request;
  // A controller that cannot renew its Lease stops altogether, so only a rule that names `leases` applies to them.
  if (isLease(request) && !match.resources?.includes(resource)) return false;
  return (
    matchesAny(match.callers, caller.name) &&
    matchesAny(match.workspaces, workspace?.id, workspace?.path) &&
    matchesAny(match.groups, group) &&
    matchesAny(match.resources, resource, subresource && `${resource}/${subresource}`) &&
    matchesAny(match.verbs, verb)
  );
}

/** Which of a rule's counts the request goes to. */
export function countKey(per: Limit['per'], { caller, workspace, request }: Subject): string {
  const parts = { caller: caller.key, workspace: workspace?.id, resource: resourceName(request) };
  return JSON.stringify(per.map((part) => parts[part]));
}
