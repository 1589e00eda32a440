import type { JsonNode, ReadonlyJson } from '../codec/json.ts';
import type { WorkspaceId } from './resource.ts';
import type { Labels } from './selectors.ts';
import { stringMap } from './struct.ts';

export const clusterAnnotation = 'kcp.io/cluster';
export const pathAnnotation = 'kcp.io/path';

export interface Column {
  name: string;
  type: string;
  format?: string;
  description?: string;
  priority?: number;
}

/** An object's line in a Table. */
export interface Row {
  readonly columns: readonly Column[];
  readonly cells: readonly unknown[];
}

/** One object from a source. It is immutable, so that any number of clients can share it. */
export interface Item {
  readonly workspace: WorkspaceId;
  readonly object: ReadonlyJson;
  /** Only when the client asked for a Table. */
  readonly row?: Row;
  /** True if the object is known to have a `kind`, so that it need not be read for that. */
  readonly isTyped?: boolean;
}

/** An item that has just been read and has not been handed on, so that its reader may still edit it. */
export interface NewItem extends Item {
  readonly object: JsonNode;
}

export interface Change {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly item: Item;
  /** For a modification from the watch cache, what the object was until then. */
  readonly before?: Item;
}

export const metaText = (object: ReadonlyJson, key: string): string | undefined =>
  object.get('metadata')?.get(key)?.text();

export const labelsOf = (object: ReadonlyJson): Labels => stringMap(object.get('metadata')?.get('labels'));

export const annotationOf = (object: ReadonlyJson, key: string): string | undefined =>
  object.get('metadata')?.get('annotations')?.get(key)?.text();
