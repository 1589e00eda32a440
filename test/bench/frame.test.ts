import { existsSync } from 'node:fs';
import t from 'tap';
import type { Bench, Benchmark, Figure } from '../../bench/benchmark.ts';
import { plot } from '../../bench/plot.ts';
import { replaceBlock } from '../../bench/report.ts';
import { runBenchmark } from '../../bench/run.ts';
import { interleave, median, quantile } from '../../bench/samples.ts';
import { section } from '../../bench/table.ts';

const about = { name: 'get', title: 'A GET', upstream: 'scripted' };
const figures: Figure[] = [
  { measure: 'CPU', subject: 'a|b', unit: 'µs', samples: [1234.5, 0.12345, 20], target: { text: '1', isMet: false } },
  { measure: 'Delay', subject: '<c> & d', unit: 'ms', samples: [-2], target: { text: '3', isMet: true } },
  { measure: 'Rate', subject: 'peer', unit: '/s', samples: [7] },
];
const block = (name: string, text: string): string => `<!-- bench:${name} -->${text}<!-- /bench:${name} -->`;

await t.test('a quantile is one of the samples, in numeric order', async (t) => {
  t.same(
    [0, 0.5, 0.75, 0.99, 1].map((share) => quantile([100, 9, 20, 3], share)),
    [3, 9, 20, 100, 100],
  );
  t.throws(() => median([]), new RangeError('there are no samples'));
});

await t.test('each round starts with another subject', async (t) => {
  let turn = 0;
  t.same(await interleave(['a', 'b'], 3, async () => turn++), [
    { subject: 'a', samples: [0, 3, 4] },
    { subject: 'b', samples: [1, 2, 5] },
  ]);
});

await t.test('a table gives the median, its spread and the verdict', async (t) => {
  t.same(section(about, figures).split('\n'), [
    '**A GET** (`npm run bench -- get`). Upstream: scripted.',
    '',
    '| Measure | Subject | Median | Spread         | Samples | Target | Result     |',
    '| ------- | ------- | ------ | -------------- | ------- | ------ | ---------- |',
    '| CPU     | a\\|b    | 20 µs  | 0.123 to 1,235 | 3       | 1      | **missed** |',
    '| Delay   | <c> & d | -2 ms  |                | 1       | 3      | met        |',
    '| Rate    | peer    | 7 /s   |                | 1       |        |            |',
  ]);
  t.notMatch(section(about, figures.slice(2)), 'Target');
});

await t.test('a plot has the first two measures, with their text escaped', async (t) => {
  t.match(plot(figures), /CPU.*20 µs.*Delay.*&#60;c&#62; &#38; d/s);
  t.notMatch(plot(figures), /Rate|NaN/);
});

await t.test('a block is rewritten, and all else stays', async (t) => {
  const page = (text: string): string =>
    `Before\n${block('list-2', 'other')}\nBetween\n${block('list', text)}\nAfter\n`;
  t.equal(replaceBlock(page('old'), 'list', '$& new'), page('\n\n$& new\n\n'));
});

await t.test('markers that are missing, repeated or out of order are refused', async (t) => {
  for (const page of [
    '',
    '<!-- bench:get -->',
    '<!-- /bench:get --><!-- bench:get -->',
    `${block('get', '')} prose ${block('get', '')}`,
    block('get', block('list', '')),
  ])
    t.throws(() => replaceBlock(page, 'get', ''), {
      message:
        'The page needs one <!-- bench:get -->, then one <!-- /bench:get -->, with no other marker between them.',
    });
});

for (const ending of ['returns', 'throws', 'is interrupted']) {
  await t.test(`a benchmark that ${ending} is cleaned up, the last step first`, async (t) => {
    const interruption = new AbortController();
    const steps: string[] = [];
    let folder = '';
    const run: Benchmark['run'] = async (bench) => {
      folder = bench.dir;
      bench.defer(() => steps.push('first'));
      bench.defer(() => Promise.reject(new Error('stuck')));
      if (ending === 'throws') throw new Error('wrong answer');
      if (ending === 'is interrupted') {
        await new Promise((resolve) => {
          bench.defer(() => resolve(undefined));
          interruption.abort();
        });
      }
      return figures;
    };
    const lent = { progress: (line: string) => void steps.push(line) } as Bench;
    const [result] = await Promise.allSettled([runBenchmark({ ...about, run }, lent, interruption.signal)]);
    t.equal(result.status, ending === 'returns' ? 'fulfilled' : 'rejected');
    t.same(steps, ['Could not clean up: stuck', 'first']);
    t.notOk(existsSync(folder));
  });
}
