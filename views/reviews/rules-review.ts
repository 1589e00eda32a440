/** Answers a SelfSubjectRulesReview, as `kubectl auth can-i --list` sends it, for the workspaces that its namespace means. */
import { z } from 'zod';
import { fanOut } from '../../lib/async/fan-out.ts';
import { openBody } from '../../lib/kube/body.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { originOf } from '../../upstream/upstream.ts';
import { objectVerbs, readVerbs } from '../../workspaces/grants/grant.ts';
import type { FlatScope } from '../flat/scope.ts';
import type { ObjectPlan, ViewContext } from '../view.ts';
import { answerTo, askWith } from './answer.ts';
import { type Destination, destinationsOf } from './destinations.ts';

const texts = z.array(z.string()).readonly();
const rules = z
  .array(z.looseObject({ verbs: texts }))
  .max(10_000)
  .nullish();
const statusShape = z.object({ resourceRules: rules, nonResourceRules: rules, incomplete: z.boolean().optional() });
type Status = z.output<typeof statusShape>;

/** Whether the caller may use this verb in the virtual workspace at all. */
export const mayUseVerb = ({ services, virtualWorkspace, signal }: ViewContext, verb: string): Promise<boolean> =>
  services.registry.authorize(virtualWorkspace.endpoint, virtualWorkspace.caller, verb, signal).then(
    () => true,
    (error: unknown) => (hasCode(error, 403) ? false : Promise.reject(error)),
  );

/** It gives no plan where one whole cluster's own answer is right. */
export async function rulesReviewPlan(
  context: ViewContext,
  request: ApiRequest,
  scope: FlatScope | undefined,
): Promise<ObjectPlan | undefined> {
  const { virtualWorkspace, coverage, signal } = context;
  const { caller, traits, home } = virtualWorkspace;
  const namespace = openBody(request)?.object?.child(['spec', 2])?.text(['namespace', 1]);
  if (!namespace || (coverage.one && traits.wholeClusters && !caller.scope.readOnly)) return undefined;

  const { destinations } = await destinationsOf(context, { verb: '*', group: '*', resource: '*', namespace }, scope);
  const statuses = await fanOut(
    destinations,
    (destination, asking) => statusOf(context, request, destination, asking),
    signal,
    ({ workspace }) => originOf(workspace.discoveryCache.upstream),
  );
  const isInHome = caller.rights.of === 'pod' && destinations[0]?.workspace === home;
  const usable: string[] = [];
  for (const verb of caller.scope.readOnly ? readVerbs : objectVerbs)
    if (isInHome || (await mayUseVerb(context, verb))) usable.push(verb);
  const narrowed = (verbs: readonly string[]): readonly string[] =>
    usable.length === objectVerbs.length ? verbs : usable.filter((verb) => verbs.includes(verb) || verbs.includes('*'));
  const merged = (field: 'resourceRules' | 'nonResourceRules'): object[] => {
    const all = statuses
      .flatMap((status) => status[field] ?? [])
      .map((rule) => ({ ...rule, verbs: narrowed(rule.verbs) }));
    return [...new Map(all.map((rule) => [JSON.stringify(rule), rule])).values()].filter(
      ({ verbs }) => verbs.length > 0,
    );
  };
  const answer = answerTo(request, 'SelfSubjectRulesReview', {
    resourceRules: merged('resourceRules'),
    nonResourceRules: merged('nonResourceRules'),
    incomplete: statuses.some(({ incomplete }) => incomplete),
  });
  const [only, other] = destinations;
  return { type: 'object', request, workspace: only && !other ? only.workspace : home, answer };
}

/** The workspace's own answer where its RBAC alone decides, and else the grant. */
async function statusOf(
  { virtualWorkspace: { traits, home } }: ViewContext,
  request: ApiRequest,
  { workspace, action }: Destination,
  signal: AbortSignal,
): Promise<Status> {
  const { namespace = '' } = action;
  const granted = workspace.grant.filter(({ namespaces }) => namespaces?.includes(namespace) ?? true);
  const isWhole = granted.some(({ groups, resources }) => groups.includes('*') && resources.includes('*'));
  if (isWhole && (traits.wholeClusters || workspace === home)) {
    const status = await askWith(workspace, request, { namespace }, signal).catch((error: unknown) =>
      hasCode(error, 403, 503) ? undefined : Promise.reject(error),
    );
    return statusShape.safeParse(status).data ?? { incomplete: true };
  }
  return {
    resourceRules: granted.map(({ verbs, groups, resources, names }) => ({
      verbs,
      apiGroups: groups,
      resources,
      resourceNames: names,
    })),
  };
}
