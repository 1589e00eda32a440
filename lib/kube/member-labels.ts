/** A member's labels, and the selectors that confine a token by them. */
import { isWritable, type LabelRequirement, type Labels, matchesLabels, parseLabelSelector } from './selectors.ts';

export interface MemberLabels {
  /** What its Member shows. */
  all: Labels;
  /** Those of them that no tenant can write. */
  trusted: Labels;
  /** A tenant can write others, or others are not known yet. So a missing label proves nothing. */
  isPartial?: boolean;
  /** A selector must match these too. A tenant can write them, and so can rule a member out but never in. */
  narrowedBy?: Labels;
}

export const noLabels: MemberLabels = { all: {}, trusted: {} };

/** Only what no tenant can change counts, be it a label or its absence. */
export const selects = (
  requirements: readonly LabelRequirement[],
  { trusted, isPartial, narrowedBy }: MemberLabels,
): boolean =>
  matchesLabels(requirements, trusted) &&
  (!narrowedBy || matchesLabels(requirements, narrowedBy)) &&
  (!isPartial || requirements.every(({ key }) => Object.hasOwn(trusted, key)));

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
