/** Names the namespaces whose flat names pass 63 characters, even with their member's alias. */
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { flatNamespace, maxLabelLength } from '../../views/flat/aliases.ts';
import { namespaces } from '../../views/flat/built-in-kinds.ts';
import { flatName } from '../../views/flat/names.ts';
import type { FlatScope } from '../../views/flat/scope.ts';
import type { DiscoveredMember } from './kinds.ts';

export async function checkLongNamespaces(
  { client, member: { id } }: DiscoveredMember,
  scope: FlatScope,
): Promise<void> {
  // An export that claims no namespaces may not list them.
  const found = await client.check('its namespaces', () =>
    client
      .list<KubeObject>({ ...namespaces, version: 'v1' })
      .catch((error: unknown) => (hasCode(error, 403, 404) ? [] : Promise.reject(error))),
  );
  for (const { name } of (found ?? []).map(({ metadata }) => metadata)) {
    const flat = id === scope.home ? flatName(id, name, id) : flatNamespace(id, name, scope);
    if (flat.length <= maxLabelLength) continue;
    client.report({
      code: 'flat-name-too-long',
      object: `Namespace ${name}`,
      cause: `Its flat name ${flat} has ${flat.length} characters. A controller that puts it into a label or a host name fails past ${maxLabelLength}.`,
      fix: 'Use a shorter namespace, or run that controller with `wildgate each`.',
    });
  }
}
