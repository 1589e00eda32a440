import t from 'tap';
import { flagsFor } from '../../cli/heap.ts';

const flags = (usedMiB: number, totalMiB: number) =>
  flagsFor({ used_heap_size: usedMiB * 2 ** 20, total_heap_size: totalMiB * 2 ** 20 });

await t.test('a heap may grow by 40 MiB, within 25 and 150 percent', async (t) => {
  for (const [used, percent] of [
    [10, 150],
    [80, 50],
    [400, 25],
  ] as const)
    t.equal(flags(used, used)[0], `--heap-growing-percent=${percent}`);
});

await t.test('only a large heap with much free space is compacted', async (t) => {
  t.equal(flags(460, 660)[1], '--optimize-for-size');
  t.equal(flags(460, 610)[1], '--no-optimize-for-size', 'not one that has merely used its headroom');
  t.equal(flags(30, 130)[1], '--no-optimize-for-size', 'nor a small one');
});
