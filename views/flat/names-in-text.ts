/** Finds workspaces' prefixes in text that the flat view does not translate. */
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { idOfPrefix } from './aliases.ts';
import { separator } from './names.ts';
import type { FlatScope } from './scope.ts';

/** The id that a prefix stands for, if it is one that matters. */
export type PrefixLookup = (prefix: string) => WorkspaceId | undefined;

/** Knows the workspace's own prefixes and, in a member, those of the other members. Home's objects may name any member. */
export const prefixesSeenFrom =
  (workspace: WorkspaceId, scope: FlatScope): PrefixLookup =>
  (prefix) => {
    const id = idOfPrefix(prefix, scope);
    return id === workspace || (workspace !== scope.home && id !== scope.home && scope.isKnown(id)) ? id : undefined;
  };

/** What a flat name can be a part of, as in `tls-alpha--default`. */
export const word = /[a-z0-9_-]+/g;
const maxIdLength = 253;

const followsDash = (text: string, index: number): boolean => text[index - 1] === '-' || text[index - 1] === '_';

/** The longest prefix that ends the text, and either starts it or starts at a boundary. */
export function prefixAtEnd(
  text: string,
  lookUp: PrefixLookup,
  isBoundary = followsDash,
): { prefix: string; workspace: WorkspaceId } | undefined {
  for (let start = Math.max(text.length - maxIdLength, 0); start < text.length; start++) {
    if (start > 0 && !isBoundary(text, start)) continue;
    const prefix = text.slice(start);
    const workspace = lookUp(prefix);
    if (workspace !== undefined) return { prefix, workspace };
  }
  return undefined;
}

/**
 * The flat names in a text, each with its workspace. In protobuf a string follows its tag and its length, and both bytes
 * can be letters, so there a name may start in the middle of a word.
 */
export function flatNamesIn(text: string, lookUp: PrefixLookup, isProtobuf = false): Map<string, WorkspaceId> {
  const names = new Map<string, WorkspaceId>();
  if (!text.includes(separator)) return names;
  for (const { 0: found, index } of text.matchAll(word)) {
    const parts = found.split(separator);
    for (
      let at = 0, offset = index;
      at < parts.length - 1;
      offset += (parts[at++] as string).length + separator.length
    ) {
      const startsString = (start: number): boolean => isProtobuf && followsLength(text, offset + start);
      const match = prefixAtEnd(
        parts[at] as string,
        lookUp,
        (part, start) => followsDash(part, start) || startsString(start),
      );
      const name = /^[a-z0-9][a-z0-9-]{0,62}/.exec(parts[at + 1] as string)?.[0];
      if (match && name) names.set(match.prefix + separator + name, match.workspace);
    }
  }
  return names;
}

/** Whether the byte two before is the tag of a length-delimited field, or the first of a two-byte length. */
function followsLength(bytes: string, index: number): boolean {
  const byte = bytes.charCodeAt(index - 2);
  return (byte & 0b111) === 2 || byte >= 0x80;
}
