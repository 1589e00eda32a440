/** A policy's copy reads its params in the member, so it is installed only if they can be there, and are granted. */
import { groupVersionPath, parseApiVersion } from '../../../lib/kube/resource.ts';
import { type Grant, isUnlimited } from '../../grants/grant.ts';
import type { Sources } from '../../webhooks/copies.ts';
import type { MarkedObject } from '../../webhooks/marked.ts';
import { rulesForAdmission } from '../../webhooks/narrow.ts';
import type { Problem } from './conditions.ts';
import type { Cluster } from './fleet.ts';

/** The copies without the policies whose params are unusable, and their bindings. There is a problem for each policy. */
export async function withUsableParams(
  copies: Sources,
  grant: Grant,
  cluster: Cluster,
): Promise<{ copies: Sources; problems: Problem[] }> {
  const problems: Problem[] = [];
  const policy: MarkedObject[] = [];
  const policyBinding: MarkedObject[] = [];
  for (const copy of copies.policy) {
    const { name } = copy.metadata;
    const bindings = copies.policyBinding.filter(({ spec }) => spec?.policyName === name);
    const why = await whyUnusable(copy, bindings, grant, cluster);
    if (why) {
      const message = `ValidatingAdmissionPolicy "${name}" is not installed, because its params ${why}, or write the values into the policy.`;
      problems.push({ reason: 'PolicyParamsUnavailable', message });
    } else {
      policy.push(copy);
      policyBinding.push(...bindings);
    }
  }
  return { copies: { ...copies, policy, policyBinding }, problems };
}

async function whyUnusable(
  { spec }: MarkedObject,
  bindings: readonly MarkedObject[],
  grant: Grant,
  { api }: Cluster,
): Promise<string | undefined> {
  if (!spec?.paramKind) return undefined;
  const { apiVersion, kind } = spec.paramKind;
  const namespace = bindings.map((binding) => binding.spec?.paramRef?.namespace).find(Boolean);
  if (namespace)
    return `are in namespace ${namespace} of the provider's cluster, which this cluster cannot read. The provider must leave out paramRef.namespace`;

  const groupVersion = parseApiVersion(apiVersion);
  const served = await api.find<{ resources?: { name: string; kind: string }[] }>(groupVersionPath(groupVersion));
  const resource = served?.resources?.find((each) => each.kind === kind && !each.name.includes('/'))?.name;
  if (!resource)
    return `are of kind ${kind} in ${apiVersion}, which this cluster does not serve. The provider must export that kind`;
  // A policy's messages can quote its params to the provider's controller.
  if (rulesForAdmission(grant, { group: groupVersion.group, resource }, 'validating').some(isUnlimited))
    return undefined;
  return `are ${resource}, not all of which this binding lets the provider read. The provider must have an accepted claim on them all`;
}
