import type { JsonNode } from '../codec/json.ts';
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
  columns: readonly Column[];
  cells: unknown[];
}

/** One object on its way to one client. Stages edit it in place. */
export interface Item {
  workspace: WorkspaceId;
  object: JsonNode;
  /** Only when the client asked for a Table. */
  row?: Row;
}

export interface Change {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  item: Item;
}

export const metaText = (object: JsonNode, key: string): string | undefined => object.get('metadata')?.get(key)?.text();

export const labelsOf = (object: JsonNode): Labels => stringMap(object.get('metadata')?.get('labels'));

export const annotationOf = (object: JsonNode, key: string): string | undefined =>
  object.get('metadata')?.get('annotations')?.get(key)?.text();
