/** Takes flat names out of free text. The flat view leaves such text alone, but a webhook's client cannot be warned. */
import { JsonNode, type ReadonlyJson } from '../../lib/codec/json.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { separator, withPrefix } from './names.ts';

/** The workspace whose prefix is taken out, and what it wrote itself. */
export interface TextContext {
  workspace: WorkspaceId;
  /** What the workspace sent. Its strings and words are the tenant's own, even where they look like flat names. */
  originals: readonly ReadonlyJson[];
  /** Names that the webhook was shown with a prefix. That prefix goes even if the tenant has written the same word. */
  names: readonly string[];
  isOther(id: WorkspaceId): boolean;
}

const jsonString = /"[^"\\]*(?:\\.[^"\\]*)*"/g;
/** What a flat name can be a part of, as in `tls-alpha--default`. */
const word = /[a-z0-9_-]+/g;
const maxIdLength = 253;

/** A copy whose strings and keys lack the workspace's prefix, and whether one of them has another member's. */
export function withoutFlatNames(value: ReadonlyJson, context: TextContext): { value: JsonNode; namesOther: boolean } {
  const json = value.bytes().toString();
  if (!json.includes(separator)) return { value: value.copy(), namesOther: false };
  const ownStrings = new Set(context.originals.flatMap((original) => stringsWithSeparator(original)));
  const ownWords = new Set([...ownStrings].flatMap((text) => text.match(word) ?? []));
  for (const name of context.names) ownWords.delete(withPrefix(context.workspace, name).match(word)?.[0] ?? '');

  let namesOther = false;
  const inWord = (text: string): string => {
    if (!text.includes(separator) || ownWords.has(text)) return text;
    const parts = text.split(separator);
    let result = parts.pop() ?? '';
    // From the right, so that `beta--` in `alpha--beta--x` is seen to be a part of alpha's own name.
    for (let part = parts.pop(); part !== undefined; part = parts.pop()) {
      const id = idAtEnd(part, context);
      const isInOwnName = id === part && idAtEnd(parts.at(-1) ?? '', context) === context.workspace;
      if (id === context.workspace && !isInOwnName) result = part.slice(0, -id.length) + result;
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

/** The longest workspace id that ends the text, and either starts it or follows a dash or an underscore. */
function idAtEnd(text: string, context: TextContext): WorkspaceId | undefined {
  for (let start = Math.max(text.length - maxIdLength, 0); start < text.length; start++) {
    if (start > 0 && text[start - 1] !== '-' && text[start - 1] !== '_') continue;
    const id = text.slice(start);
    if (id === context.workspace || context.isOther(id)) return id;
  }
  return undefined;
}
