import t from 'tap';
import type { Figure } from '../../bench/benchmark.ts';
import { pivot, pivotAndCompare } from '../../bench/pivot.ts';
import { plotGrid } from '../../bench/plot.ts';

const figures: Figure[] = [
  { measure: 'CPU', subject: 'few: ours', unit: 's', samples: [9, 1, 2] },
  { measure: 'Memory', subject: 'few: ours', unit: 'MB', samples: [5] },
  { measure: 'CPU', subject: 'few: theirs', unit: 's', samples: [4] },
  { measure: 'CPU', subject: 'many: ours', unit: 's', samples: [400] },
];

await t.test('a pivot has a row for each subject, and the comparisons follow it', async (t) => {
  const ratio = { measure: 'Ratio', subject: 'few', unit: '×', samples: [0.5] };
  t.same(pivotAndCompare('Way', ['Ratio'], [...figures, ratio]).split('\n'), [
    '| Way         | CPU   | Memory |',
    '| ----------- | ----- | ------ |',
    '| few: ours   | 2 s   | 5 MB   |',
    '| few: theirs | 4 s   |        |',
    '| many: ours  | 400 s |        |',
    '',
    '| Measure | Subject | Median | Spread | Samples |',
    '| ------- | ------- | ------ | ------ | ------- |',
    '| Ratio   | few     | 0.5 ×  |        | 1       |',
  ]);
});

await t.test('a pivot keeps the figures of different Nodes apart', async (t) => {
  const onNodes = ['20', '26'].map((node, index) => ({
    measure: 'CPU',
    subject: 'a',
    unit: 's',
    samples: [index],
    node,
  }));
  t.same(pivot('Way', onNodes).split('\n').slice(2), ['| a   | 20   | 0 s |', '| a   | 26   | 1 s |']);
});

await t.test('each panel of a grid is scaled to its own longest bar', async (t) => {
  const lengths = [...plotGrid(figures).matchAll(/<path d="M\d+ \d+h(\d+)"/g)].map(([, length]) => Number(length));
  t.same(lengths, [48, 96, 96, 96]);
});
