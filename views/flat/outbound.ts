/** From what an upstream answered to flat names. */
import type { JsonNode } from '../../lib/codec/json.ts';
import type { Item } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { namespaces } from './built-in-kinds.ts';
import { translateCells } from './cells.ts';
import { inOwnWorkspace } from './codecs.ts';
import type { FlatScope } from './scope.ts';
import { toFlat } from './translate.ts';

/** Takes a whole object, its metadata alone, or the answer of a review or of `subresource`. */
export function translateOut(
  { workspace, object, row }: Item,
  kind: Kind,
  scope: FlatScope,
  subresource?: string,
): Item {
  return {
    workspace,
    object: toFlat(object, { kind, subresource }, workspace, scope),
    row: row && translateCells(row, kind, { direction: 'read', workspace, scope }),
  };
}

/** A word, then a name that may be in quotes: `nodes "a"`, `in the namespace "a"`, `namespace a is being terminated`. */
const mention = /(?<![\w.-])([\w.-]+)(?= (?:"([^"]*)"|([\w-]+)))/g;

/** Edits flat names into the Status that answered `request`, which is given as it was sent upstream. */
export function translateStatus(
  status: JsonNode,
  workspace: WorkspaceId,
  request: ApiRequest,
  kind: Kind,
  scope: FlatScope,
): void {
  const details = status.get('details');
  const subject = details?.get('name')?.text();
  const aboutNamespace = details?.get('kind')?.text() === namespaces.resource;

  /** The name that is translated after each word. A ConfigMap may be called what its namespace is. */
  const names = new Map<string, string | undefined>();
  if (!kind.namespaced) {
    const words = [kind.resource, resourceName(kind), kind.kind, `${kind.kind}.${kind.group}`];
    for (const word of words) names.set(word, request.name ?? subject);
  }
  const namespace = aboutNamespace ? subject : request.namespace;
  const context = { direction: 'read', workspace, scope } as const;
  const flat = (name: string): string =>
    inOwnWorkspace(context, name === namespace ? namespaces : kind).read(name, context);
  if (namespace) for (const word of ['namespace', 'namespaces']) names.set(word, namespace);

  const ownName = !kind.namespaced && (request.name ?? subject) === subject;
  if (subject && (aboutNamespace || ownName)) details?.set('name', flat(subject));
  for (const holder of [status, ...(details?.get('causes')?.items() ?? [])]) {
    const message = holder.get('message')?.text() ?? '';
    const translated = renameMentions(message, names, flat);
    if (translated !== message) holder.set('message', translated);
  }
}

function renameMentions(
  message: string,
  names: ReadonlyMap<string, string | undefined>,
  flat: (name: string) => string,
): string {
  let result = '';
  let copied = 0;
  for (const { 1: word = '', 2: quoted, 3: bare, index } of message.matchAll(mention)) {
    const name = quoted ?? bare;
    const start = index + word.length + (quoted === undefined ? 1 : 2);
    if (!name || names.get(word) !== name || start < copied) continue;
    result += message.slice(copied, start) + flat(name);
    copied = start + name.length;
  }
  return result + message.slice(copied);
}
