/** A member's labels, and the selectors that confine a token by them. */
import { isWritable, type LabelRequirement, type Labels, matchesLabels, parseLabelSelector } from './selectors.ts';

export interface MemberLabels {
  /** What its Member shows. */
  all: Labels;
  /** Those of them that no tenant can write. */
  trusted: Labels;
}

export const noLabels: MemberLabels = { all: {}, trusted: {} };

/** It must hold with and without a tenant's labels, so those can take a member out but never bring one in. */
export const selects = (requirements: readonly LabelRequirement[], { all, trusted }: MemberLabels): boolean =>
  matchesLabels(requirements, trusted) && matchesLabels(requirements, all);

const maxSelectorLength = 1000;

/** What is wrong with a selector of members, if anything. An empty one would select all, which is rarely meant. */
export function selectorProblem(selector: string): string | undefined {
  if (selector.length > maxSelectorLength) return `expected at most ${maxSelectorLength} characters`;
  const problem = 'expected terms such as env=prod, env!=prod, env, !env or env in (a,b), with commas between';
  try {
    const requirements = parseLabelSelector(selector);
    return requirements.length > 0 && requirements.every(isWritable) ? undefined : problem;
  } catch {
    return problem;
  }
}
