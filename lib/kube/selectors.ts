/** Parses, formats and evaluates label and field selectors. */
import { badParameter } from './errors.ts';

export type Labels = Readonly<Record<string, string>>;

export interface LabelRequirement {
  key: string;
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist' | 'Gt' | 'Lt';
  values?: readonly string[];
}

/** A selector as it stands in an object. */
export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: readonly LabelRequirement[];
}

export interface FieldRequirement {
  field: string;
  equal: boolean;
  value: string;
}

export function requirementsOf({ matchLabels, matchExpressions }: LabelSelector): LabelRequirement[] {
  const equalities = Object.entries(matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: 'In' as const,
    values: [value],
  }));
  return [...equalities, ...(matchExpressions ?? [])];
}

export function matchesLabels(requirements: readonly LabelRequirement[], labels: Labels): boolean {
  return requirements.every(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
    if (operator === 'Gt') return Number(value) > Number(values[0]);
    if (operator === 'Lt') return Number(value) < Number(values[0]);
    if (operator === 'NotIn') return !values.includes(value);
    return operator === 'Exists' || (operator === 'In' && values.includes(value));
  });
}

const word = String.raw`[^\s!=<>(),]`;
const requirementPattern = new RegExp(
  String.raw`^(?:!\s*(?<absent>${word}+)|(?<key>${word}+)(?:\s*(?<sign>==|!=|[=<>])\s*(?<value>${word}*)|\s+(?<set>in|notin)\s*\((?<values>[^()]*)\))?)$`,
);
const wordPattern = new RegExp(`^${word}*$`);
const signs = { '=': 'In', '==': 'In', '!=': 'NotIn', '>': 'Gt', '<': 'Lt' } as const;

export function parseLabelSelector(text: string): LabelRequirement[] {
  if (text.trim() === '') return [];
  return splitOutsideParentheses(text).map((term) => {
    const { absent, key, sign, value = '', set, values = '' } = requirementPattern.exec(term.trim())?.groups ?? {};
    const members = values.split(',').map((member) => member.trim());
    if (absent !== undefined) return { key: absent, operator: 'DoesNotExist' };
    if (key === undefined || !members.every((member) => wordPattern.test(member))) {
      throw badParameter('labelSelector', text, 'expected terms such as a=b, a!=b, a, !a or a in (b,c)');
    }
    if (sign) return { key, operator: signs[sign as keyof typeof signs], values: [value] };
    return set ? { key, operator: set === 'in' ? 'In' : 'NotIn', values: members } : { key, operator: 'Exists' };
  });
}

function splitOutsideParentheses(text: string): string[] {
  const terms = [''];
  let inside = false;
  for (const character of text) {
    if (character === '(' || character === ')') inside = character === '(';
    if (character === ',' && !inside) terms.push('');
    else terms[terms.length - 1] += character;
  }
  return terms;
}

/**
 * Whether the requirement can be formatted as selector text with the same meaning. One from a tenant's object may hold
 * anything.
 */
export function isWritable({ key, operator, values = [] }: LabelRequirement): boolean {
  const counted =
    operator === 'In' || operator === 'NotIn'
      ? values.length > 0
      : operator === 'Exists' || operator === 'DoesNotExist';
  const name = String.raw`[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?`;
  const valid = new RegExp(`^(${name})?$`);
  return (
    counted &&
    new RegExp(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?${name}$`).test(key) &&
    values.every((value) => valid.test(value))
  );
}

export function formatLabelSelector(requirements: readonly LabelRequirement[]): string {
  const format = ({ key, operator, values = [] }: LabelRequirement): string => {
    if (operator === 'Exists') return key;
    if (operator === 'DoesNotExist') return `!${key}`;
    if (operator === 'Gt' || operator === 'Lt') return `${key}${operator === 'Gt' ? '>' : '<'}${values[0]}`;
    if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  };
  return requirements.map(format).join(',');
}

export function parseFieldSelector(text: string): FieldRequirement[] {
  const terms = text.match(/(?:\\[^]?|[^\\,])+/g) ?? [];
  return terms.map((term) => {
    const [, field, sign, value] = /^([^!=\\]+)(!=|==|=)((?:\\[\\,=]|[^\\=])*)$/.exec(term) ?? [];
    if (field === undefined || value === undefined) {
      throw badParameter('fieldSelector', text, 'expected terms such as a=b or a!=b');
    }
    return { field, equal: sign !== '!=', value: value.replace(/\\(.)/g, '$1') };
  });
}

export function formatFieldSelector(requirements: readonly FieldRequirement[]): string {
  return requirements
    .map(({ field, equal, value }) => `${field}${equal ? '=' : '!='}${value.replace(/[\\,=]/g, '\\$&')}`)
    .join(',');
}
