import t from 'tap';
import { doctorCases } from './doctor/cases.ts';
import { captureOf, replay } from './doctor/stage.ts';
import { assertFitToCommit } from './fit.ts';

for (const doctorCase of doctorCases) {
  t.test(doctorCase.title, async (t) => {
    await replay(t, doctorCase, captureOf(doctorCase));
    await assertFitToCommit(t, captureOf(doctorCase));
  });
}
