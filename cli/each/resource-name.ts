/** Resolves a resource's name as kubectl does. */
import { closest, distance } from 'fastest-levenshtein';
import { SettingsError } from '../../config/settings-error.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { resourceName } from '../../lib/kube/resource.ts';

const fullNames = ({ resource, singular, kind }: Kind): string[] => [resource, singular, kind.toLowerCase()];

/**
 * The kind for a plural, a singular, a kind or a short name, alone or followed by `.group` or `.version.group`.
 * `kinds` are in discovery's order, in which the first match wins.
 */
export function kindNamed(kinds: readonly Kind[], given: string): Kind {
  const [name = '', ...rest] = given.toLowerCase().split('.');
  const qualifier = rest.join('.');
  const named = [
    ...kinds.filter((kind) => fullNames(kind).includes(name)),
    ...kinds.filter(({ shortNames }) => shortNames?.includes(name)),
  ];
  const kind =
    named.find(({ group, version }) => !qualifier || qualifier === group || qualifier === `${version}.${group}`) ??
    named.find(({ group }) => group.startsWith(qualifier));
  if (!kind) throw unknown(kinds, given, name);
  if (!kind.verbs.includes('list') || !kind.verbs.includes('watch'))
    throw new SettingsError(
      `--when ${given}: ${resourceName(kind)} cannot be listed and watched in this virtual workspace.`,
    );
  return kind;
}

function unknown(kinds: readonly Kind[], given: string, name: string): SettingsError {
  const nearest = closest(name, ['', ...kinds.map(({ resource }) => resource)]);
  const meant = distance(name, nearest) <= 2 && kinds.find(({ resource }) => resource === nearest);
  const advice = meant ? `Did you mean ${resourceName(meant)}?` : 'Install its CRD, export it or claim it first.';
  return new SettingsError(`--when ${given}: this virtual workspace serves no such resource. ${advice}`);
}
