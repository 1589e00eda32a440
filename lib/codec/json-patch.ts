/** Applies and makes JSON patches (RFC 6902). Libraries work on parsed values, which corrupts 64-bit integers. */
import { JsonNode, type ReadonlyJson } from './json.ts';

/** A document under edit. A value stays in its own bytes until a path leads into it. */
type Tree = ReadonlyJson | Container;
type Container = Map<string, Tree> | Tree[];

/** A member or an element, which may not exist yet. */
interface Place {
  parent: Container;
  key: string;
}

export class PatchError extends Error {}

const jsonNull = JsonNode.of(null);

/**
 * The patched copy of `document`, or a `PatchError`. As in an API server, a missing member can be replaced and tests as
 * null, and a negative index counts from the end. `maxCopiedBytes` bounds `copy`, which can double a document each time.
 */
export function applyPatch(document: ReadonlyJson, patch: ReadonlyJson, maxCopiedBytes: number): JsonNode {
  if (!patch.isArray) throw new PatchError('it is not a list of operations');
  const root = new Map<string, Tree>([['', document]]);
  let copiedBytes = 0;
  for (const operation of patch.items()) {
    const [op, path, from] = ['op', 'path', 'from'].map((key) => operation.get(key)?.text());
    const value = operation.get('value') ?? jsonNull;
    if (op === 'add' || op === 'replace') put(locate(root, path), value, op);
    else if (op === 'remove') take(locate(root, path));
    else if (op === 'move') {
      const moved = take(locate(root, from));
      put(locate(root, path), moved, 'add');
    } else if (op === 'copy') {
      const copy = toJson(existing(locate(root, from)));
      copiedBytes += copy.bytes().length;
      if (copiedBytes > maxCopiedBytes) throw new PatchError(`it copies more than ${maxCopiedBytes} bytes`);
      put(locate(root, path), copy, 'add');
    } else if (op !== 'test') throw new PatchError('it has an unknown operation');
    else if (!differences(toJson(read(locate(root, path)) ?? jsonNull), value, '').next().done)
      throw new PatchError('one of its tests failed');
  }
  return toJson(existing({ parent: root, key: '' }));
}

/** A patch that turns `before` into `after`. A list whose length changes is replaced whole. */
export const patchBetween = (before: ReadonlyJson, after: ReadonlyJson): JsonNode =>
  toJson([...differences(before, after, '')]);

function* differences(before: ReadonlyJson, after: ReadonlyJson, path: string): Generator<Tree> {
  if (before.bytes().equals(after.bytes())) return;
  if (before.isObject && after.isObject) {
    const left = new Map(before.entries());
    for (const [key, value] of after.entries()) {
      const old = left.get(key);
      left.delete(key);
      if (old) yield* differences(old, value, pointerTo(path, key));
      else yield operationOf('add', pointerTo(path, key), value);
    }
    for (const key of left.keys()) yield operationOf('remove', pointerTo(path, key));
  } else if (before.isArray && after.isArray && before.items().length === after.items().length) {
    const old = before.items();
    for (const [index, item] of after.items().entries())
      yield* differences(old[index] ?? jsonNull, item, `${path}/${index}`);
  } else if (!isSameScalar(before, after)) yield operationOf('replace', path, after);
}

/** Whether these are two spellings of one string or number. Numbers that a double would round never are. */
function isSameScalar(a: ReadonlyJson, b: ReadonlyJson): boolean {
  if (a.isObject || a.isArray) return false;
  const value = a.value();
  return value === b.value() && (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER);
}

export const pointerTo = (path: string, key: string): string =>
  `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;

function operationOf(op: string, path: string, value?: ReadonlyJson): Tree {
  const operation = new Map<string, Tree>().set('op', JsonNode.of(op)).set('path', JsonNode.of(path));
  return value ? operation.set('value', value) : operation;
}

function locate(root: Container, pointer: string | undefined): Place {
  if (pointer === undefined || !/^(\/|$)/.test(pointer)) throw new PatchError('a path is missing or no JSON pointer');
  let place: Place = { parent: root, key: '' };
  for (const token of pointer.split('/').slice(1)) {
    const parent = opened(existing(place));
    put(place, parent, 'replace');
    place = { parent, key: token.replaceAll('~1', '/').replaceAll('~0', '~') };
  }
  return place;
}

function opened(tree: Tree): Container {
  if (tree instanceof Map || Array.isArray(tree)) return tree;
  if (tree.isObject) return new Map(tree.entries());
  if (tree.isArray) return tree.items();
  throw new PatchError('a path leads into a value that is no object or list');
}

const read = ({ parent, key }: Place): Tree | undefined =>
  parent instanceof Map ? parent.get(key) : parent[indexIn(parent.length, key)];

function existing(place: Place): Tree {
  const tree = read(place);
  if (!tree) throw new PatchError('a path names a field that does not exist');
  return tree;
}

function take(place: Place): Tree {
  const { parent, key } = place;
  const tree = existing(place);
  if (parent instanceof Map) parent.delete(key);
  else parent.splice(indexIn(parent.length, key), 1);
  return tree;
}

function put({ parent, key }: Place, value: Tree, op: 'add' | 'replace'): void {
  if (parent instanceof Map) parent.set(key, value);
  else if (op === 'replace') parent[indexIn(parent.length, key)] = value;
  else parent.splice(indexIn(parent.length + 1, key === '-' ? '-1' : key), 0, value);
}

function indexIn(length: number, key: string): number {
  const given = /^[-+]?\d+$/.test(key) ? Number(key) : Number.NaN;
  if (!(given >= -length && given < length)) throw new PatchError('a path names an element that does not exist');
  return given < 0 ? length + given : given;
}

function toJson(tree: Tree): JsonNode {
  const parts: (ReadonlyJson | string)[] = [];
  const write = (value: Tree): void => {
    if (!(value instanceof Map) && !Array.isArray(value)) return void parts.push(value);
    parts.push(value instanceof Map ? '{' : '[');
    let comma = '';
    for (const [key, child] of value.entries()) {
      parts.push(typeof key === 'string' ? `${comma}${JSON.stringify(key)}:` : comma);
      write(child);
      comma = ',';
    }
    parts.push(value instanceof Map ? '}' : ']');
  };
  write(tree);
  return JsonNode.parse(JsonNode.join(parts));
}
