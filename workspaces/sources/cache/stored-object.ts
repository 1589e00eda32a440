import { JsonNode } from '../../../lib/codec/json.ts';
import { type Item, metaText } from '../../../lib/kube/item.ts';
import type { WorkspaceId } from '../../../lib/kube/resource.ts';
import { versionOf } from '../../../upstream/list-watch.ts';

/** What an object is taken to cost beside its JSON: its buffer, its names and its place in the indexes. */
const overheadBytes = 1024;

/** Tells the objects of a collection apart, and orders them in its lists. */
export const keyOf = ({ workspace, object }: Item): string =>
  `${workspace}/${metaText(object, 'namespace') ?? ''}/${metaText(object, 'name') ?? ''}`;

/** One version of an object in the watch cache. Its JSON is outside the JavaScript heap, and is parsed for each use. */
export class StoredObject {
  readonly key: string;
  readonly workspace: WorkspaceId;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string | undefined;
  /** 0 if it has none. */
  readonly version: bigint;
  /** Set for a moment after its event, so that all readers that keep up share one parsed item. */
  parsed: Item | undefined;
  readonly #json: Buffer;

  constructor(item: Item) {
    const { workspace, object } = item;
    this.workspace = workspace;
    this.namespace = metaText(object, 'namespace') ?? '';
    this.name = metaText(object, 'name') ?? '';
    this.uid = metaText(object, 'uid');
    this.key = keyOf(item);
    this.version = BigInt(versionOf(object) ?? 0);
    // Memory of its own. A slice would keep alive the whole page, or the whole block of Node's pool.
    const json = object.bytes();
    this.#json = Buffer.allocUnsafeSlow(json.length);
    json.copy(this.#json);
  }

  get size(): number {
    return this.#json.length + overheadBytes;
  }

  item(): Item {
    return this.parsed ?? { workspace: this.workspace, object: JsonNode.parse(this.#json) };
  }

  /**
   * Whether a listed item is this object, unchanged. Equal versions do not prove that, since a new schema brings new
   * defaults. The start is not compared, because a built-in kind has its type there in events but not in lists.
   */
  isListedAs({ object }: Item): boolean {
    const listed = object.bytes().subarray(1);
    return listed.equals(this.#json.subarray(-listed.length));
  }
}
