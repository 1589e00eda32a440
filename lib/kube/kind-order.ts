/** The order of kinds in discovery, by which clients pick a group for a short name and a group's preferred version. */
import type { Kind } from './kinds.ts';

export const byText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

/** Kubernetes' order: `v2`, `v1`, `v2beta1`, `v1beta2`, `v1alpha1`, then all others by name. */
function byVersionPriority(a: string, b: string): number {
  const rank = (version: string): number[] => {
    const [, major, stage, minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
    return major ? [stage === 'alpha' ? 1 : stage === 'beta' ? 2 : 3, Number(major), Number(minor)] : [0, 0, 0];
  };
  const other = rank(b);
  return (
    rank(a)
      .map((part, index) => (other[index] ?? 0) - part)
      .find(Boolean) ?? byText(a, b)
  );
}

/** The order that an API server gives to the kinds of its CRDs. For kinds that no server has put in order. */
export const inCrdOrder = <K extends Kind>(kinds: readonly K[]): K[] =>
  kinds.toSorted(
    (a, b) => byText(a.group, b.group) || byVersionPriority(a.version, b.version) || byText(a.resource, b.resource),
  );

/**
 * A kcp workspace lists its built-in groups in a fixed order that ends with `apiextensions.k8s.io`, and then all others
 * in a random one. This sorts those, with kcp's own first.
 */
export function inKcpOrder(kinds: readonly Kind[]): Kind[] {
  const builtIn = kinds.slice(
    0,
    kinds.findLastIndex(({ group }) => group === 'apiextensions.k8s.io' || group === '') + 1,
  );
  const others = inCrdOrder(kinds.slice(builtIn.length));
  const isKcps = ({ group }: Kind): boolean => group.endsWith('.kcp.io');
  return [...builtIn, ...others.filter(isKcps), ...others.filter((kind) => !isKcps(kind))];
}
