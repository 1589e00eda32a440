/** Reads the Table form in which kubectl asks for objects. */
import type { JsonNode } from '../codec/json.ts';
import type { Column, NewItem } from './item.ts';

export const isTable = (node: JsonNode): boolean =>
  node.get('kind')?.text() === 'Table' && node.get('apiVersion')?.text()?.startsWith('meta.k8s.io/') === true;

/** A watch names the columns only in its first Table. */
export function columnsOf(table: JsonNode): Column[] | undefined {
  const columns = table.get('columnDefinitions');
  return columns?.items().length ? (columns.value() as Column[]) : undefined;
}

export function rowsOf(table: JsonNode, columns: readonly Column[] = []): Omit<NewItem, 'workspace'>[] {
  return (table.get('rows')?.items() ?? []).map((row) => ({
    object: row.ensure('object'),
    row: { columns, cells: (row.get('cells')?.value() as unknown[] | undefined) ?? [] },
  }));
}
