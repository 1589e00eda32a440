/** Compares what a tenant grants with what its export offers. The verbs come from the rules that are enforced. */
import { claimName } from '../../../lib/kube/claims.ts';
import type { APIBinding } from '../../../lib/kube/kcp-shapes.ts';
import type { GroupResource } from '../../../lib/kube/resource.ts';
import { formatLabelSelector, requirementsOf } from '../../../lib/kube/selectors.ts';
import { answersOf } from '../../../lib/kube/v1alpha1.ts';
import { type Grant, namesResource, objectVerbs, type Rule, rulesFor } from '../../../workspaces/grants/grant.ts';
import type { Baseline } from '../../../workspaces/membership.ts';
import { cut, firstOf } from '../text.ts';
import type { ResourceGrant } from './shapes.ts';

/** A resource that an export defines or claims. */
export interface Offer extends GroupResource {
  name: string;
  subresource?: string;
  isClaim: boolean;
  rules: Rule[];
}

const limits = { offers: 200, rules: 1000, words: 10, wordLength: 1000 };

const bounded = (words: readonly string[]): string[] =>
  firstOf(words, limits.words).map((word) => cut(word, limits.wordLength));

/** The export's own resources, and then its claims. */
export function offersOf({ offered, fromHome }: Baseline): Offer[] {
  const offers = new Map<string, Offer>();
  // The first rule is for the binding itself.
  for (const rule of offered.slice(1, 1 + limits.offers)) {
    const [[group = ''], [claimed = '']] = [rule.groups, rule.resources];
    const [resource = '', subresource] = claimed.split('/');
    const name = cut(claimName({ group, resource: claimed }), limits.wordLength);
    const rules = [...(offers.get(name)?.rules ?? []), rule];
    offers.set(name, { name, group, resource, subresource, isClaim: fromHome.includes(rule), rules });
  }
  return [...offers.values()].sort((a, b) => Number(a.isClaim) - Number(b.isClaim));
}

/** What the rules allow of the offer's resource. */
const allowedBy = (rules: readonly Rule[], offer: Offer): ResourceGrant['rules'] =>
  rules.slice(0, limits.rules).flatMap((rule) => {
    if (!namesResource([rule], offer)) return [];
    const verbs = objectVerbs.filter((verb) => rulesFor([rule], { ...offer, verb }).length > 0);
    return verbs.length > 0 ? [{ verbs, limits: limitsOf(rule) }] : [];
  });

const verbsOf = (rules: ResourceGrant['rules']): string[] =>
  objectVerbs.filter((verb) => rules.some(({ verbs }) => verbs.includes(verb)));

export function grantOf(offer: Offer, grant: Grant, bindings: readonly APIBinding[], isKcp: boolean): ResourceGrant {
  const answers = bindings
    .flatMap(answersOf)
    .slice(0, limits.rules)
    .filter((answer) => offer.isClaim && claimName(answer) === offer.name);
  const [offered, granted] = [allowedBy(offer.rules, offer), allowedBy(grant, offer)];
  const [claimed = [], accepted] = [offer.rules[0]?.verbs, answers[0]?.verbs];
  const blocked = isKcp && accepted ? verbsOf(granted).filter((verb) => kcpRefuses(verb, claimed, accepted)) : [];
  const rules = granted
    .map((rule) => ({ ...rule, verbs: rule.verbs.filter((verb) => !blocked.includes(verb)) }))
    .filter(({ verbs }) => verbs.length > 0);

  const missing = verbsOf(offered).filter((verb) => !verbsOf(rules).includes(verb));
  const isFull = offered.every((wanted) => {
    const asWide = rules.filter((rule) => rule.limits.every((limit) => wanted.limits.includes(limit)));
    return wanted.verbs.every((verb) => verbsOf(asWide).includes(verb));
  });
  const extent = rules.length === 0 ? 'none' : isFull ? 'full' : 'part';
  const unknownVerbs = answers
    .flatMap(({ verbs = [] }) => verbs)
    .filter((verb) => verb !== '*' && !objectVerbs.includes(verb));

  function why(): string | undefined {
    if (blocked.length > 0)
      return `kcp refuses ${blocked.join(', ')}: the export and the binding must both name a verb, or both say *.`;
    if (extent !== 'none') return missing.length > 0 ? `Not granted: ${missing.join(', ')}.` : undefined;
    if (!offer.isClaim) return 'The binding has not bound this resource.';
    if (answers.length === 0) return 'The binding does not answer the claim.';
    if (answers.some(({ state }) => state !== 'Accepted')) return 'The binding rejects the claim.';
    return 'The binding accepts the claim, but with no claimed verb, no matching object, or another identity.';
  }
  return {
    resource: offer.name,
    extent,
    rules: rules.slice(0, limits.words).map((rule) => ({
      ...rule,
      verbs: rule.verbs.length === objectVerbs.length ? ['all verbs'] : rule.verbs,
    })),
    why: why(),
    unknownVerbs: bounded([...new Set(unknownVerbs)]),
  };
}

/** kcp compares a claim's verbs as plain words. Lists and watches pass, since the gateway reads them from the wildcard. */
const kcpRefuses = (verb: string, claimed: readonly string[], accepted: readonly string[]): boolean =>
  verb !== 'list' && verb !== 'watch' && ![verb, '*'].some((word) => claimed.includes(word) && accepted.includes(word));

function limitsOf({ names, namespaces, selector }: Rule): string[] {
  return [
    names && `named ${bounded(names).join(', ')}`,
    namespaces && `in ${bounded(namespaces).join(', ')}`,
    selector && `labelled ${cut(formatLabelSelector(requirementsOf(selector)), limits.wordLength)}`,
  ].filter((limit) => limit !== undefined);
}
