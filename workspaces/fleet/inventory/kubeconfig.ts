/** Chooses the contexts of a kubeconfig that are a fleet's clusters. */
import picomatch from 'picomatch';
import type { Kubeconfig } from '../../../upstream/kubeconfig.ts';
import type { Entry } from './inventory.ts';

/** A context's name is no path, so `*` also matches the `/` in an ARN. */
const globOptions = { bash: true, dot: true, nonegate: true, noextglob: true };
const isGlob = (pattern: string): boolean => /[*?[{]/.test(pattern);

export const matchesContext = (pattern: string, name: string): boolean =>
  pattern === name || (isGlob(pattern) && picomatch.isMatch(name, pattern, globOptions));

/**
 * Home, and the contexts that `patterns` include and do not exclude with a leading `!`. Exclusions alone include all
 * others. One that is named exactly is an entry even if the kubeconfig lacks it.
 */
export function enrolledContexts({ names, contexts, broken }: Kubeconfig, home: string, patterns = ['*']): Entry[] {
  const excluded = patterns.filter((pattern) => pattern.startsWith('!')).map((pattern) => pattern.slice(1));
  const included = patterns.filter((pattern) => !pattern.startsWith('!'));
  const includesAll = included.includes('*') || (included.length === 0 && excluded.length > 0);
  const isEnrolled = (name: string): boolean =>
    (includesAll || included.some((pattern) => matchesContext(pattern, name))) &&
    !excluded.some((pattern) => matchesContext(pattern, name));

  return [...new Set([...names, ...included.filter((pattern) => !isGlob(pattern))])]
    .filter((name) => name === home || isEnrolled(name))
    .map((name) => {
      const connection = contexts.get(name);
      const problem =
        broken.get(name) ?? `The kubeconfig has no context "${name}". Add it, or take it out of "contexts".`;
      return { key: name, name, isRequired: included.includes(name), ...(connection ? { connection } : { problem }) };
    });
}
