/** Reads the config file as a layer of settings, with line numbers for error messages. */
import { readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import { decodeText } from '../lib/codec/text.ts';
import { messageOf } from '../lib/kube/status.ts';
import { fromText, type Layer, type Path, type Values } from './layer.ts';
import { isRecord, jsonSchema, type SettingInfo } from './schema.ts';
import { SettingsError } from './settings-error.ts';

export async function fileLayer(path: string): Promise<Layer> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new SettingsError(
      `Cannot read the config file ${path}: ${messageOf(error)}. Check the path and its permissions.`,
    );
  });
  const lineCounter = new LineCounter();
  const document = parseDocument(decodeText(bytes), {
    lineCounter,
    prettyErrors: false,
    merge: true,
    stringKeys: true,
    logLevel: 'error',
  });
  const line = (offset: number): string => `${path}:${lineCounter.linePos(offset).line}`;
  const [error] = document.errors;
  if (error) {
    const reason = error.code === 'MULTIPLE_DOCS' ? 'a second document begins, and only one is read' : error.message;
    throw new SettingsError(`${line(error.pos[0])} is not valid YAML or JSON: ${reason}.`);
  }

  const { $schema: _forEditors, ...values } = mapOf(document, path);
  for (const [key, info] of Object.entries(jsonSchema().properties ?? {})) {
    const node = document.get(key, true);
    // Use the source text, so that a context called 1.10 stays a string. `fromText` parses numbers that a template
    // quoted.
    const value = isScalar(node) && info.type === 'string' ? node.source : values[key];
    if (values[key] === null) delete values[key];
    else if (typeof value === 'string') values[key] = fromText(key, value, info, dirname(path));
    else if (Array.isArray(value))
      values[key] = value.map((item: unknown) => withPathsFrom(dirname(path), item, info.items));
  }
  return { values, locate: (keys) => `${line(offsetOf(document, keys))}: ${z.core.toDotPath(keys)}` };
}

/** An item of a list, with its paths made absolute. */
function withPathsFrom(folder: string, item: unknown, { properties = {} }: SettingInfo = {}): unknown {
  if (!isRecord(item)) return item;
  const resolved = Object.entries(properties).flatMap(([key, info]) =>
    info.isPath && typeof item[key] === 'string' ? [[key, fromText(key, item[key], info, folder)] as const] : [],
  );
  return { ...item, ...Object.fromEntries(resolved) };
}

function mapOf(document: Document, path: string): Values {
  let content: unknown;
  try {
    content = document.toJS() ?? {};
  } catch (error) {
    throw new SettingsError(
      `${path} is not valid YAML: ${messageOf(error)}. Put quotes around text that starts with *.`,
    );
  }
  if (typeof content === 'object' && !Array.isArray(content)) return content as Values;
  throw new SettingsError(`${path} must be a map of settings, such as "listen: 127.0.0.1:8443".`);
}

/** The offset in the file of the deepest key of `path` that exists. */
function offsetOf(document: Document, path: Path): number {
  if (path.length === 0) return 0;
  const parent = document.getIn(path.slice(0, -1), true);
  const pair = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))
    : undefined;
  const node = pair?.key ?? document.getIn(path, true);
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1));
}
