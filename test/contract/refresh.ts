/**
 * Records the scenarios, or those named as arguments, on the two-shard kcp that KCP_KUBECONFIG names.
 * A capture is replaced only by one that has passed its scenario both live and in a replay.
 */
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { scratchFolder } from '../support/scratch.ts';
import { doctorCases } from './doctor/cases.ts';
import * as doctor from './doctor/stage.ts';
import { assertFitToCommit } from './fit.ts';
import { scenarios } from './scenarios.ts';
import { captureOf, record, replay } from './stage.ts';

interface Stage<S> {
  captureOf(scenario: S): string;
  record(t: Test, scenario: S, file: string): Promise<void>;
  replay(t: Test, scenario: S, file: string): Promise<void>;
}

function refresh<S extends { name: string }>(all: readonly S[], stage: Stage<S>): void {
  for (const scenario of all.filter(({ name }) => wanted.includes(name))) {
    t.test(scenario.name, async (t) => {
      const file = join(await scratchFolder(t), 'capture.har');
      await t.test('live', (t) => stage.record(t, scenario, file));
      if (t.passing()) await t.test('replayed', (t) => stage.replay(t, scenario, file));
      if (t.passing()) await assertFitToCommit(t, file, scenario.mostBytes);
      if (t.passing()) await copyFile(file, stage.captureOf(scenario));
    });
  }
}

const known = [...scenarios, ...doctorCases].map(({ name }) => name);
const wanted = process.argv.length > 2 ? process.argv.slice(2) : known;
if (!process.env.KCP_KUBECONFIG) t.bailout("Set KCP_KUBECONFIG to the administrator's kubeconfig of a two-shard kcp.");
else if (wanted.some((name) => !known.includes(name))) t.bailout(`The scenarios are: ${known.join(', ')}.`);
else {
  t.jobs = 3;
  refresh(scenarios, { captureOf, record, replay });
  refresh(doctorCases, doctor);
}
