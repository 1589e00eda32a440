import { setImmediate } from 'node:timers/promises';
import t from 'tap';
import { Lifetime } from '../../../lib/async/clock.ts';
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
