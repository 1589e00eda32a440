import { Readable } from 'node:stream';
import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { parseAnswerJson } from '../../../lib/codec/json-answer.ts';
import { readLines } from '../../../lib/codec/json-lines.ts';

const zeros = (count: number) => `[${'0,'.repeat(count - 1)}0]`;
const parse = async (text: string) => parseAnswerJson(Buffer.from(text));

await t.test('a usual text is parsed at once, and a dense one in another thread', async (t) => {
  t.type(parseAnswerJson(Buffer.from(zeros(1000))), JsonNode);
  const dense = parseAnswerJson(Buffer.from(zeros(200_000)));
  t.type(dense, Promise);
  t.equal((await dense).itemCount(), 200_000);
});

await t.test('the other thread refuses what the main one does, and too many values', async (t) => {
  await t.rejects(parse(`{"a":${zeros(200_000)},"a":1}`), { problem: { type: 'duplicateKey', key: 'a' } });
  await t.rejects(parse(zeros(2 ** 21 + 1)), { problem: { type: 'tooManyValues' } });
});

await t.test('a dense line keeps its place in a stream', async (t) => {
  const counts: number[] = [];
  const body = Readable.from([Buffer.from(`${[1, 200_000, 2].map(zeros).join('\n')}\n`)]);
  for await (const batch of readLines(body)) counts.push(...batch.map((line) => line.itemCount()));
  t.strictSame(counts, [1, 200_000, 2]);
});
