import { setImmediate } from 'node:timers/promises';
import t from 'tap';
import { aborted, Lifetime } from '../../../lib/async/clock.ts';
import { fanOut } from '../../../lib/async/fan-out.ts';

const inputs = [...Array(400).keys()];

for (const [servers, most] of [
  [1, 16],
  [3, 48],
  [400, 128],
] as const) {
  await t.test(`${servers} servers are asked ${most} things at once, and the results keep their order`, async (t) => {
    let [running, peak] = [0, 0];
    const work = async (input: number) => {
      peak = Math.max(peak, ++running);
      await setImmediate();
      running--;
      return input;
    };
    const results = await fanOut(inputs, work, new Lifetime().signal, (input) => String(input % servers));
    t.strictSame({ results, peak }, { results: inputs, peak: most });
  });
}

await t.test('in a busy process each fan-out runs a few at a time, and none waits for another', async (t) => {
  const held = new Lifetime();
  const inputs = Array.from({ length: 100 }, (_, index) => index);
  let running = 0;
  const hang = () => {
    running++;
    return aborted(held.signal);
  };
  const hanging = Array.from({ length: 50 }, () => fanOut(inputs, hang, new Lifetime().signal, String));
  t.equal(running, 256 + 47 * 4);
  t.strictSame(await fanOut(inputs, async (input) => input, held.signal), inputs);
  held.end();
  await Promise.all(hanging);
  t.equal(running, 5000);
});
