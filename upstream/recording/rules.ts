/** Reads the file of `replay --rules`, which says what may differ between a recording and its replays. */
import { readFile } from 'node:fs/promises';
import { parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { SettingsError } from '../../config/settings-error.ts';
import { decodeText } from '../../lib/codec/text.ts';
import { messageOf } from '../../lib/kube/status.ts';

/** It has either a `field` or a `pattern`. */
export interface IgnoreRule {
  /** As kubectl writes it, such as `deployments.apps`. The group may be left out. Default: every resource. */
  resource?: string;
  /** Matches the path of a field, as `formatPath` writes it, and of every field inside that one. */
  field?: RegExp;
  /** Matches text in a URL or in a body's strings. */
  pattern?: RegExp;
}

export const escapeRegExp = (text: string): string => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');

/** A path may begin with `body`, so that it can be copied from a report. */
function fieldExpression(field: string): RegExp {
  const path = field.replace(/^body(?=[.[])/, '').replace(/^(?![.[])/, '.');
  return new RegExp(`^${path.split('*').map(escapeRegExp).join('[^[\\]]*')}($|[.[])`);
}

const pattern = z.string().transform((source, { issues }) => {
  try {
    if (new RegExp(source).test('')) throw new Error('it matches empty text');
    return new RegExp(source, 'g');
  } catch (error) {
    issues.push({ code: 'custom', message: messageOf(error), input: source });
    return z.NEVER;
  }
});

const rule = z
  .strictObject({
    resource: z
      .string()
      .regex(/^[a-z0-9.-]+$/, 'expected a plural in lower case, such as configmaps or deployments.apps')
      .optional(),
    field: z.string().min(1).transform(fieldExpression).optional(),
    pattern: pattern.optional(),
  })
  .refine((given) => !given.field !== !given.pattern, 'expected either field or pattern');

const rulesSchema = z.strictObject({ ignore: z.array(rule).nullish() }).nullable();

/** Throws a `SettingsError` for a file that cannot be used. */
export async function readRules(file: string): Promise<IgnoreRule[]> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new SettingsError(`Cannot read the rules ${file}: ${messageOf(error)}.`);
  });
  try {
    return parseRules(decodeText(bytes));
  } catch (error) {
    throw new SettingsError(`The rules in ${file} are not valid: ${messageOf(error)}.`);
  }
}

/** The rules of all documents in a YAML or JSON text. */
export function parseRules(text: string): IgnoreRule[] {
  return parseAllDocuments(text, { logLevel: 'error' }).flatMap((document) => {
    const [mistake] = document.errors;
    if (mistake) throw new Error(mistake.message.replace(/:\n.*/s, ''));
    const { data, error } = rulesSchema.safeParse(document.toJS());
    const [issue] = error?.issues ?? [];
    if (issue) throw new Error(`${z.core.toDotPath(issue.path) || 'at the top'}: ${issue.message}`);
    return data?.ignore ?? [];
  });
}
