/** Splits YAML or JSON into Kubernetes objects, with the values that kubectl would read. */
import { LineCounter, parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { SettingsError } from '../../config/settings-error.ts';
import { kubernetesYaml } from '../../lib/codec/yaml.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { InputFile } from './files.ts';
import { checked, type ManifestObject, objectShape } from './shapes.ts';

export interface Document {
  /** Where it stands, for messages: `install.yaml, document 3 (line 40)`. */
  origin: string;
  object: ManifestObject;
}

const maxObjects = 10_000;
const maxAliases = 1000;
const maxDepth = 200;
/** An API server takes no larger request. A `List` has this much for each item. */
const maxObjectMiB = 3;
/** Of all objects together, once aliases are expanded. */
const maxExpandedMiB = 64;

const listShape = z.object({ kind: z.string().endsWith('List'), items: z.array(z.unknown()).nullable() });

export function parseDocuments(files: readonly InputFile[]): Document[] {
  const documents: Document[] = [];
  let total = 0;

  function add(value: unknown, origin: string, depth = 0): void {
    const list = listShape.safeParse(value).data;
    if (list && depth < maxDepth) {
      for (const [index, item] of (list.items ?? []).entries()) add(item, `${origin}, item ${index + 1}`, depth + 1);
      return;
    }
    const { copy, size } = plainCopy(value, origin);
    total += size;
    if (documents.length === maxObjects || total > maxExpandedMiB * 2 ** 20)
      throw new SettingsError(
        `${origin}: the input may have up to ${maxObjects} objects, of ${maxExpandedMiB} MiB in all.`,
      );
    documents.push({
      origin,
      object: checked(objectShape, { origin: `${origin} is not a Kubernetes object`, object: copy }),
    });
  }

  for (const file of files) for (const { value, origin } of valuesIn(file)) add(value, origin);
  return documents;
}

function* valuesIn({ path, text }: InputFile): Generator<{ value: unknown; origin: string }> {
  const lineCounter = new LineCounter();
  for (const [index, document] of parseAllDocuments(text, { ...kubernetesYaml, lineCounter }).entries()) {
    const [error] = document.errors;
    const { line } = lineCounter.linePos(error?.pos[0] ?? document.contents?.range[0] ?? 0);
    const origin = `${path}, document ${index + 1} (line ${line})`;
    let value: unknown;
    try {
      if (error) throw error;
      value = document.toJS({ maxAliasCount: maxAliases });
    } catch (cause) {
      const hint = /^\s*\{\{/m.test(text) ? ' If it is a Helm template, pass the output of `helm template`.' : '';
      throw new SettingsError(`${origin} is not YAML: ${messageOf(cause).slice(0, 300)}.${hint}`);
    }
    if (value !== null) yield { value, origin };
  }
}

/** Beneath these keys null is a value. Elsewhere it is how templates and generators leave a field out. */
const keepsNull = new Set(['default', 'example', 'data', 'stringData']);

/** A copy that shares nothing through aliases, in which only integers beyond 2^53 are BigInts. */
function plainCopy(root: unknown, origin: string): { copy: unknown; size: number } {
  let size = 0;
  function copy(value: unknown, depth: number, withNulls: boolean): unknown {
    size += typeof value === 'string' ? value.length + 2 : 2;
    if (size > maxObjectMiB * 2 ** 20)
      throw new SettingsError(`${origin} is larger than the ${maxObjectMiB} MiB that an API server takes.`);
    if (depth > maxDepth) throw new SettingsError(`${origin} is nested more than ${maxDepth} levels deep.`);
    if (typeof value === 'number' && !Number.isFinite(value))
      throw new SettingsError(`${origin} has the number ${value}, which JSON lacks. Put it in quotes if it is text.`);
    if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    if (Buffer.isBuffer(value)) return copy(value.toString(), depth, withNulls);
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => copy(item, depth + 1, withNulls));
    const members = Object.entries(value).filter(([key, member]) => member !== null || withNulls || key === 'default');
    size += members.reduce((sum, [key]) => sum + key.length, 0);
    return Object.fromEntries(
      members.map(([key, member]) => [key, copy(member, depth + 1, withNulls || keepsNull.has(key))]),
    );
  }
  return { copy: copy(root, 0, false), size };
}
