import { randomBytes } from 'node:crypto';
import t from 'tap';
import { concatInSlices, sliceBytes } from '../../../lib/async/slices.ts';

await t.test('joining in slices gives the same bytes, and lets other work run', async (t) => {
  const chunks = [10, 0, 2 * sliceBytes + 1, sliceBytes - 1, 7].map((size) => randomBytes(size));
  const expected = Buffer.concat(chunks);
  let hasRun = false;
  setImmediate(() => (hasRun = true));
  t.ok((await concatInSlices(chunks, expected.length)).equals(expected));
  t.ok(hasRun);
});
