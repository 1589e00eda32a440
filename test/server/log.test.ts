import { execFile } from 'node:child_process';
import fc from 'fast-check';
import t from 'tap';
import { createLog } from '../../server/log.ts';
import { seeded } from '../lib/kube/checks.ts';

const module = JSON.stringify(import.meta.resolve('../../server/log.js'));
const endings = { 'ends by itself': '', exits: 'process.exit(3)', crashes: 'throw new Error("crash")' };

for (const [what, ending] of Object.entries(endings)) {
  await t.test(`no line is lost or out of order when the process ${what}`, async (t) => {
    const program = `const log = (await import(${module})).createLog('info');
      for (let line = 0; line < 1000; line++) log[line % 3 ? 'infoBatched' : 'info']({ line }, 'a line'); ${ending}`;
    const output = await new Promise<string>((resolve) =>
      execFile(process.execPath, ['--input-type=module', '-e', program], (_error, stdout) => resolve(stdout)),
    );
    const numbers = output.split('\n').flatMap((text) => (text ? [JSON.parse(text).line] : []));
    t.strictSame(numbers, [...Array(1000).keys()]);
  });
}

await t.test("a line's time is what Date prints", async (t) => {
  let [now, time] = [0, ''];
  t.capture(Date, 'now', () => now);
  const log = createLog('info', { write: (line) => void ({ time } = JSON.parse(line)) });
  const steps = fc.array(fc.oneof(fc.nat(1500), fc.nat(2 ** 31)));
  const property = fc.property(steps, (all) => {
    now = 0;
    return all.every((step) => {
      now += step;
      log.info('a line');
      return time === new Date(now).toISOString();
    });
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('a batched line reads like any other, and obeys the level', async (t) => {
  t.capture(Date, 'now', () => 1234);
  const fields = { text: 'a "line"\n\\ é \u0001', missing: undefined, groups: ['a', 'b'], code: 200 };
  const lines: string[] = [];
  const output = { write: (line: string) => void lines.push(line) };
  createLog('warn', output).infoBatched(fields, 'request');
  t.strictSame(lines, []);
  createLog('info', output).info(fields, 'request');
  createLog('info', output).infoBatched(fields, 'request');
  t.strictSame(lines, [lines[0], lines[0]]);
});
