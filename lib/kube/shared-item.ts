import type { PackedJson } from '../codec/packed-json.ts';
import type { Item } from './item.ts';
import type { WorkspaceId } from './resource.ts';

/**
 * An item that many clients read. It remembers what a view last made of it, for the next client of that view.
 * That is private, so that `{ ...item, object }` does not inherit it.
 */
export class SharedItem implements Item {
  readonly workspace: WorkspaceId;
  readonly object: PackedJson;
  readonly isTyped: boolean;
  /** 0 if it has none. */
  readonly version: bigint;
  #view: string | undefined;
  #shown: PackedJson | undefined;

  constructor(workspace: WorkspaceId, object: PackedJson, isTyped: boolean, version: bigint) {
    this.workspace = workspace;
    this.object = object;
    this.isTyped = isTyped;
    this.version = version;
  }

  /** Whether it remembers anything. */
  get isShown(): boolean {
    return this.#shown !== undefined;
  }

  /** Notes the object as a view shows it. `view` must name all that this depends on, beside the item. */
  remember(view: string, shown: PackedJson): void {
    this.#view = view;
    this.#shown = shown;
  }

  recall(view: string): Item | undefined {
    const object = this.#view === view ? this.#shown : undefined;
    return object && { workspace: this.workspace, object, isTyped: this.isTyped };
  }
}
