import t from 'tap';
import { assertFitToCommit } from './fit.ts';
import { scenarios } from './scenarios.ts';
import { captureOf, replay } from './stage.ts';

for (const scenario of scenarios) {
  t.test(scenario.title, async (t) => {
    await replay(t, scenario, captureOf(scenario));
    await assertFitToCommit(t, captureOf(scenario), scenario.mostBytes);
  });
}
