import { constants, type NodeGCPerformanceDetail, PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/** Buffers that are about to die count against the heap's limit. With less room, lists spend half their time collecting. */
const minHeadroomBytes = 24 * 2 ** 20;
const minHeadroomPercent = 25;
/** V8 applies the percentage at the next collection, when a heap that was small may have grown. */
const maxHeadroomPercent = 100;

/** These hold for the whole process, so the commands ask for them and `createGateway` does not. */
export function tuneHeap(): void {
  // Once objects from some line of code have lived long, as a list's first pages do, V8 would make all later ones in its
  // old generation. There they keep whole pages alive long after they were sent.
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
