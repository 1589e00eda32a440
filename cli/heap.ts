/** Tunes V8's garbage collector for the gateway's process. */
import { constants, type NodeGCPerformanceDetail, PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, type HeapInfo, setFlagsFromString } from 'node:v8';

/**
 * Buffers count against the heap's limit, and V8 lets 32 MiB of dead ones gather before it frees them. With less headroom
 * than that, each 32 MiB of traffic costs a full collection, and a list from the copy takes twice the CPU.
 */
const minHeadroomBytes = 40 * 2 ** 20;
const minHeadroomPercent = 25;
/** A cap, because V8 applies the percentage at the next collection, when a small heap may have grown. */
const maxHeadroomPercent = 150;
/** After a full collection, a heap counts as fragmented if its free space passes both of these. */
const maxFree = { share: 0.4, bytes: 128 * 2 ** 20 };

/** Sets V8 flags. They affect the whole process, so the commands call this and `createGateway` does not. */
export function tuneHeap(): void {
  // Once objects from one allocation site have lived long, as a list's first pages do, V8 allocates all later ones in
  // its old generation. There they keep whole list pages alive long after those were sent.
  setFlagsFromString('--no-allocation-site-pretenuring');
  adaptToHeap();
  new PerformanceObserver((list) => {
    const collections = list.getEntries() as unknown as { detail: NodeGCPerformanceDetail }[];
    if (collections.some(({ detail }) => detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR)) adaptToHeap();
  }).observe({ type: 'gc' });
}

function adaptToHeap(): void {
  for (const flag of flagsFor(getHeapStatistics())) setFlagsFromString(flag);
}

export function flagsFor(heap: Pick<HeapInfo, 'used_heap_size' | 'total_heap_size'>): string[] {
  const { used_heap_size: used, total_heap_size: total } = heap;
  const wanted = Math.round((100 * minHeadroomBytes) / used);
  const isFragmented = total - used > Math.max(used * maxFree.share, maxFree.bytes);
  return [
    // On a large machine V8 would let the heap grow to four times what is in use.
    `--heap-growing-percent=${Math.min(Math.max(wanted, minHeadroomPercent), maxHeadroomPercent)}`,
    // V8 compacts only pages that are nearly empty. Watches that come and go leave them half full, and the heap would
    // keep growing. This flag compacts those too. It is not always on, because it can make a collection's pause longer.
    isFragmented || process.execArgv.includes('--optimize-for-size') ? '--optimize-for-size' : '--no-optimize-for-size',
  ];
}
