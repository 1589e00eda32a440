/** Translates a label selector's term about a label that holds a namespace, as `flat.namespaceLabels` declares. */
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { formatLabelSelector, type LabelRequirement } from '../../lib/kube/selectors.ts';
import { maxLabelLength, withoutAlias } from './aliases.ts';
import { inexactSelector } from './errors.ts';
import { parseFlatName } from './names.ts';
import type { FlatScope } from './scope.ts';
import type { TermTranslation } from './selectors.ts';

export function translateNamespaceLabelTerm(
  term: LabelRequirement,
  workspace: WorkspaceId | undefined,
  scope: FlatScope,
): TermTranslation<LabelRequirement> {
  const { key, operator, values } = term;
  // Home's labels are flat names already.
  if (!values || !scope.rules.namespaceLabels.has(key) || workspace === scope.home) return { send: term };
  const stored = values.flatMap((value) => {
    if (value === '') return value;
    const { workspace: id, name } = parseFlatName(withoutAlias(value, scope), scope.home);
    return id !== scope.home && id === (workspace ?? id) ? (name ?? []) : [];
  });
  if (workspace !== undefined && (operator === 'In' || operator === 'NotIn'))
    return stored.length > 0 ? { send: { ...term, values: stored } } : { impossible: operator === 'In' };

  // With several values, an object could change from a wanted one to another member's, and a watch would not say that it left.
  const [value, ...others] = values;
  if (operator !== 'In' || others.length > 0) throw inexactSelector('labelSelector', formatLabelSelector([term]));
  const send = {
    ...term,
    values: [...new Set([...stored, ...values])].filter(({ length }) => length <= maxLabelLength),
  };
  if (send.values.length === 0) return { impossible: true };
  // An item without the label is a tombstone.
  return { send, keep: ({ object }) => (object.get('metadata')?.get('labels')?.get(key)?.text() ?? value) === value };
}
