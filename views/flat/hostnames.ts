/**
 * A Node's hostname label takes its member's prefix, like its name. Otherwise a selector for one Node would match its
 * namesakes in other workspaces.
 */
import { type LabelRequirement, matchesLabels } from '../../lib/kube/selectors.ts';
import { labelsOf } from '../../lib/kube/item.ts';
import { maxLabelLength } from './aliases.ts';
import { type Codec, inMember } from './codecs.ts';
import { parseFlatName, prefixOf } from './names.ts';
import type { FlatScope } from './scope.ts';
import type { TermTranslation } from './selectors.ts';

/** Clients refuse a selector with too long a value, so such a hostname goes without a prefix unless it seems to have one. */
export const hostname: Codec = {
  read(stored, context) {
    const flat = inMember.read(stored, context);
    return flat.length <= maxLabelLength || prefixOf(stored) !== undefined ? flat : stored;
  },
  write: (flat, context, field) => inMember.write(flat, context, field),
};

/** Translates a term about the label, in a selector for Nodes. */
export function translateHostnameTerm(term: LabelRequirement, { home }: FlatScope): TermTranslation<LabelRequirement> {
  const { operator, values = [] } = term;
  if (operator !== 'In' && operator !== 'NotIn') return { send: term };
  // An item without labels is a tombstone.
  const keep: TermTranslation<LabelRequirement>['keep'] = ({ object }) =>
    !object.get('metadata')?.get('labels') || matchesLabels([term], labelsOf(object));
  if (operator === 'NotIn') return { keep };
  const stored = new Set(values.flatMap((value) => [value, parseFlatName(value, home).name ?? value]));
  const valid = [...stored].filter(({ length }) => length <= maxLabelLength);
  return valid.length > 0 ? { send: { ...term, values: valid }, keep } : { impossible: true };
}
