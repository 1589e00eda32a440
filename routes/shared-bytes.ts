import { LRUCache } from 'lru-cache';
import { JsonNode, type JsonParts, type ReadonlyJson } from '../lib/codec/json.ts';
import { PackedJson } from '../lib/codec/packed-json.ts';

/** The last joins, by their first object. It only has to last until the watchers that keep up have had their turn. */
const recent = new LRUCache<ReadonlyJson, { parts: JsonParts; bytes: Buffer }>({
  max: 64,
  maxSize: 4 * 2 ** 20,
  sizeCalculation: ({ bytes }) => bytes.length,
  ttl: 1000,
  ttlAutopurge: true,
});

/**
 * Like `JsonNode.join`, but watchers that send the very same parts get the same buffer. Each has put its parts together
 * under its own grants and selectors, so this decides nothing about who sees what.
 */
export function joinShared(parts: JsonParts): Buffer {
  const first = parts.find((part) => typeof part !== 'string');
  if (!(first instanceof PackedJson)) return JsonNode.join(parts);
  const known = recent.get(first);
  if (known?.parts.length === parts.length && known.parts.every((part, index) => part === parts[index]))
    return known.bytes;
  const bytes = JsonNode.join(parts);
  recent.set(first, { parts, bytes });
  return bytes;
}
