/** Writes to one object may come in any order, unless they give one field different values: then the last one stays. */
import { fieldsOf, formatPath } from './body-fields.ts';
import type { Signature } from './signature.ts';

/** The fields, by their path in the object, that two writes to one URL give different values. */
export function contestedFields(a: Signature, b: Signature): string[] {
  if (a.resourceUrl !== b.resourceUrl || a.target?.verb === 'create' || a.key === b.key) return [];
  const [first, second] = [valuesOf(a), valuesOf(b)];
  return [...first].filter(([path, value]) => (second.get(path) ?? value) !== value).map(([path]) => path);
}

/** What a write sets, as it is compared. Of a JSON patch, that is the values that it adds or replaces. */
function valuesOf({ body, terms }: Signature): Map<string, string> {
  const values = new Map<string, string>();
  for (const { path, objectPath } of fieldsOf(body)) {
    const value = terms.get(`body${formatPath(path)}`);
    const isSet = !Array.isArray(body) || (path[1] === 'value' && terms.get(`body[${path[0]}].op`) !== '"test"');
    if (value !== undefined && isSet && !objectPath.includes('-')) values.set(formatPath(objectPath).slice(1), value);
  }
  return values;
}
