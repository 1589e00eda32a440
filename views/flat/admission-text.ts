/** Takes flat names out of free text. The flat view leaves such text alone, but a webhook's client cannot be warned. */
import { JsonNode, type ReadonlyJson } from '../../lib/codec/json.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { aliasOf } from './aliases.ts';
import { separator, withPrefix } from './names.ts';
import { prefixAtEnd, type PrefixLookup, word } from './names-in-text.ts';

/** The workspace whose prefix is taken out, and what it wrote itself. */
export interface TextContext {
  workspace: WorkspaceId;
  /** What the workspace sent. Its strings and words are the tenant's own, even where they look like flat names. */
  originals: readonly ReadonlyJson[];
  /** Names that the webhook was shown with a prefix. That prefix goes even if the tenant has written the same word. */
  names: readonly string[];
  /** Knows this workspace and the other members. */
  lookUp: PrefixLookup;
}

const jsonString = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** A copy whose strings and keys lack the workspace's prefix, and whether one of them has another member's. */
export function withoutFlatNames(value: ReadonlyJson, context: TextContext): { value: JsonNode; namesOther: boolean } {
  const json = value.bytes().toString();
  if (!json.includes(separator)) return { value: value.copy(), namesOther: false };
  const ownStrings = new Set(context.originals.flatMap((original) => stringsWithSeparator(original)));
  const ownWords = new Set([...ownStrings].flatMap((text) => text.match(word) ?? []));
  for (const prefix of [context.workspace, aliasOf(context.workspace)])
    for (const name of context.names) ownWords.delete(withPrefix(prefix, name).match(word)?.[0] ?? '');

  let namesOther = false;
  const inWord = (text: string): string => {
    if (!text.includes(separator) || ownWords.has(text)) return text;
    const parts = text.split(separator);
    let result = parts.pop() ?? '';
    // From the right, so that `beta--` in `alpha--beta--x` is seen to be a part of alpha's own name.
    for (let part = parts.pop(); part !== undefined; part = parts.pop()) {
      const { prefix = '', workspace: id } = prefixAtEnd(part, context.lookUp) ?? {};
      const isInOwnName =
        prefix === part && prefixAtEnd(parts.at(-1) ?? '', context.lookUp)?.workspace === context.workspace;
      if (id === context.workspace && !isInOwnName) result = part.slice(0, -prefix.length) + result;
      else result = part + separator + result;
      if (id !== undefined && id !== context.workspace && !isInOwnName) namesOther = true;
    }
    return result;
  };
  const edited = json.replace(jsonString, (literal) => {
    const text = literal.includes(separator) ? (JSON.parse(literal) as string) : undefined;
    return text === undefined || ownStrings.has(text) ? literal : JSON.stringify(text.replace(word, inWord));
  });
  return { value: JsonNode.parse(Buffer.from(edited)), namesOther };
}

const stringsWithSeparator = (value: ReadonlyJson): string[] =>
  (value.bytes().toString().match(jsonString) ?? [])
    .filter((literal) => literal.includes(separator))
    .map((literal) => JSON.parse(literal) as string);
