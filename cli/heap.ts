/** Tunes V8's garbage collector for the gateway's process. */
import { constants, type NodeGCPerformanceDetail, PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/**
 * Buffers count against the heap's limit, and V8 lets 32 MiB of dead ones gather before it frees them. With less headroom
 * than that, each 32 MiB of traffic costs a full collection, and a list from the copy takes twice the CPU.
 */
const minHeadroomBytes = 40 * 2 ** 20;
const minHeadroomPercent = 25;
/** A cap, because V8 applies the percentage at the next collection, when a small heap may have grown. */
const maxHeadroomPercent = 150;

/** Sets V8 flags. They affect the whole process, so the commands call this and `createGateway` does not. */
export function tuneHeap(): void {
  // Once objects from one allocation site have lived long, as a list's first pages do, V8 allocates all later ones in
  // its old generation. There they keep whole list pages alive long after those were sent.
  setFlagsFromString('--no-allocation-site-pretenuring');
  limitGrowth();
  new PerformanceObserver((list) => {
    const collections = list.getEntries() as unknown as { detail: NodeGCPerformanceDetail }[];
    if (collections.some(({ detail }) => detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR)) limitGrowth();
  }).observe({ type: 'gc' });
}

/** On a large machine V8 would let the heap grow to four times what is in use. */
function limitGrowth(): void {
  const wanted = Math.round((100 * minHeadroomBytes) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.min(Math.max(wanted, minHeadroomPercent), maxHeadroomPercent)}`);
}
