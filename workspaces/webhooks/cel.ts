/** Writes a grant's limits as CEL, for an API server to evaluate. */
import { type LabelRequirement, requirementsOf } from '../../lib/kube/selectors.ts';
import type { Limit } from '../grants/grant.ts';

/** A CEL string literal. The text may be a tenant's, so all but plain ASCII is escaped. */
export function quote(text: string): string {
  const escape = (character: string): string => `\\U${(character.codePointAt(0) ?? 0).toString(16).padStart(8, '0')}`;
  // CEL refuses half of a surrogate pair, which the trip through UTF-8 replaces.
  const wellFormed = Buffer.from(text).toString();
  return `"${wellFormed.replace(/[^\w ./:@-]/gu, escape)}"`;
}

const listOf = (texts: readonly string[]): string => `[${texts.map(quote).join(', ')}]`;

/** True if `subject`, an expression with an object's `name`, `namespace` and `labels`, is within the limit. */
export function limitExpression({ names, namespaces, selector = {} }: Limit, subject: string): string {
  const isIn = (field: string, allowed: readonly string[] | undefined): string[] =>
    allowed ? [`has(${subject}.${field}) && ${subject}.${field} in ${listOf(allowed)}`] : [];
  const terms = [
    ...isIn('name', names),
    ...isIn('namespace', namespaces),
    ...requirementsOf(selector).map((requirement) => requirementExpression(requirement, `${subject}.labels`)),
  ];
  return terms.join(' && ') || 'true';
}

function requirementExpression({ key, operator, values = [] }: LabelRequirement, labels: string): string {
  const exists = `has(${labels}) && ${quote(key)} in ${labels}`;
  const isIn = `${exists} && ${labels}[${quote(key)}] in ${listOf(values)}`;
  if (operator === 'In') return isIn;
  if (operator === 'NotIn') return `!(${isIn})`;
  if (operator === 'Exists') return exists;
  return operator === 'DoesNotExist' ? `!(${exists})` : 'false';
}
