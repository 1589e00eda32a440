import type { Change, Item } from '../../lib/kube/item.ts';
import { isAbsent, type Source } from './source.ts';

/** A source whose items pass through `map`, which leaves one out by returning nothing. Listed items count as `ADDED`. */
export function mappedSource(
  source: Source,
  map: (item: Item, type: Change['type']) => Item | undefined,
  key = source.key,
): Source {
  function* mapped(items: Iterable<Item>): Generator<Item> {
    for (const item of items) {
      const shown = map(item, 'ADDED');
      if (shown) yield shown;
    }
  }
  return {
    key,
    origin: source.origin,
    async list(page, signal) {
      const result = await source.list(page, signal);
      return isAbsent(result) ? result : { ...result, remaining: undefined, items: mapped(result.items) };
    },
    async *watch(from, signal) {
      for await (const { changes, position, isHistory } of source.watch(from, signal)) {
        const shown = changes.flatMap(({ type, item: given }) => {
          const item = map(given, type);
          return item ? [{ type, item }] : [];
        });
        yield { changes: shown, position, isHistory };
      }
    },
  };
}
