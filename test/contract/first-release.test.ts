// The captures in first-release/ stand for those that users have kept, and are never refreshed. If one fails, the
// gateway has to make do with what it asked then, or the replay has to answer the new request from the old capture.
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { unbind } from './scenarios/claims.ts';
import { exportAcrossShards } from './scenarios/exports.ts';
import { initializer } from './scenarios/lifecycles.ts';
import { replay } from './stage.ts';

for (const scenario of [exportAcrossShards, initializer, unbind]) {
  const file = fileURLToPath(import.meta.resolve(`#package/test/contract/first-release/${scenario.name}.har`));
  t.test(`the first release's capture still shows that ${scenario.title}`, (t) => replay(t, scenario, file));
}
