import type { Paged } from './shapes.ts';

const pageSize = 50;

/** The page that `query` asks for, or the nearest that there is. Only its items are described. */
export function pageOf<Item, Row>(
  items: readonly Item[],
  query: URLSearchParams,
  describe: (item: Item) => Row,
): Paged<Row> {
  const asked = Math.trunc(Number(query.get('page'))) || 1;
  const page = Math.max(1, Math.min(asked, Math.ceil(items.length / pageSize)));
  const rows = items.slice((page - 1) * pageSize, page * pageSize).map((item) => describe(item));
  return { rows, total: items.length, page, pageSize };
}

const maxWords = 10;

/** The items whose text has every word of the parameter `search`, in any case. */
export function searched<Item>(
  items: readonly Item[],
  query: URLSearchParams,
  textsOf: (item: Item) => readonly (string | undefined)[],
): readonly Item[] {
  const words = query.get('search')?.toLowerCase().match(/\S+/g)?.slice(0, maxWords);
  if (!words) return items;
  return items.filter((item) => {
    const text = textsOf(item).join(' ').toLowerCase();
    return words.every((word) => text.includes(word));
  });
}
