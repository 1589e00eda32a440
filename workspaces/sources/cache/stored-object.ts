import { PackedJson } from '../../../lib/codec/packed-json.ts';
import { type Item, metaText } from '../../../lib/kube/item.ts';
import { SharedItem } from '../../../lib/kube/shared-item.ts';
import { versionOf } from '../../../upstream/list-watch.ts';

/** What an object is taken to cost beside its JSON: its buffer, its key, its place in the indexes, and a view's edits. */
const overheadBytes = 1024;

const keyFrom = (workspace: string, namespace = '', name = ''): string => `${workspace}/${namespace}/${name}`;

/** Tells the objects of a collection apart, and orders them in its lists. */
export const keyOf = ({ workspace, object }: Item): string =>
  keyFrom(workspace, metaText(object, 'namespace'), metaText(object, 'name'));

/** One version of an object in the watch cache. Its JSON is outside the JavaScript heap. */
export class StoredObject extends SharedItem {
  readonly key: string;
  readonly #nameStart: number;

  /** Watches read the object of an event at once. */
  constructor({ workspace, object }: Item, isEvent = false) {
    super(workspace, PackedJson.of(object, isEvent), object.get('kind') !== undefined, BigInt(versionOf(object) ?? 0));
    const metadata = object.get('metadata');
    const name = metadata?.get('name')?.text() ?? '';
    this.key = keyFrom(workspace, metadata?.get('namespace')?.text(), name);
    this.#nameStart = this.key.length - name.length;
  }

  get size(): number {
    return this.object.byteLength + overheadBytes;
  }

  get namespace(): string {
    return this.key.slice(this.workspace.length + 1, this.#nameStart - 1);
  }

  get name(): string {
    return this.key.slice(this.#nameStart);
  }

  get uid(): string | undefined {
    return metaText(this.object, 'uid');
  }

  /** For an object outside `namespace`: no key between its own and this one is of an object in that. */
  nextKeyIn(namespace: string): string {
    const first = keyFrom(this.workspace, namespace);
    // `0` is the character after `/`.
    return first > this.key ? first : `${this.workspace}0`;
  }

  /**
   * Whether a listed item is this object, unchanged. Equal versions do not prove that, since a new schema brings new
   * defaults. The start is not compared, because a built-in kind has its type there in events but not in lists.
   */
  isListedAs({ object }: Item): boolean {
    const listed = object.bytes().subarray(1);
    return listed.equals(this.object.bytes().subarray(-listed.length));
  }
}
