import t from 'tap';
import { backends } from '../../support/world.ts';
import { testAskingBack } from './asking-back.ts';
import { testCalling, testService } from './calling.ts';
import { testGuards, testUnsignedPath } from './guards.ts';
import { testReviews } from './reviews.ts';
import { setUp } from './stage.ts';

for (const backend of backends) {
  await t.test(`the webhook relay on ${backend}`, async (t) => {
    const stage = await setUp(t, backend);
    await testReviews(t, stage);
    await testAskingBack(t, stage);
    await testCalling(t, stage);
    await testUnsignedPath(t, stage);
    if (backend === 'kcp') return;
    await testService(t, stage);
    await testGuards(t, stage);
  });
}
