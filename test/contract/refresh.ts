/**
 * Records the scenarios, or those named as arguments, on the two-shard kcp that KCP_KUBECONFIG names.
 * A capture is replaced only by one that has passed its scenario both live and in a replay.
 */
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { scratchFolder } from '../support/scratch.ts';
import { assertFitToCommit } from './fit.ts';
import { scenarios } from './scenarios.ts';
import { captureOf, record, replay } from './stage.ts';

const known = scenarios.map(({ name }) => name);
const wanted = process.argv.length > 2 ? process.argv.slice(2) : known;
if (!process.env.KCP_KUBECONFIG) t.bailout("Set KCP_KUBECONFIG to the administrator's kubeconfig of a two-shard kcp.");
else if (wanted.some((name) => !known.includes(name))) t.bailout(`The scenarios are: ${known.join(', ')}.`);
else {
  t.jobs = 3;
  for (const scenario of scenarios.filter(({ name }) => wanted.includes(name))) {
    t.test(scenario.name, async (t) => {
      const file = join(await scratchFolder(t), 'capture.har');
      await t.test('live', (t) => record(t, scenario, file));
      if (t.passing()) await t.test('replayed', (t) => replay(t, scenario, file));
      if (t.passing()) await assertFitToCommit(t, file);
      if (t.passing()) await copyFile(file, captureOf(scenario));
    });
  }
}
