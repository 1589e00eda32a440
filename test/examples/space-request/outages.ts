import type { Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { statusOf, untilGone } from '../running.ts';
import { ask, type Fleet, isTerminating } from './requests.ts';

export async function outlastsOutage(t: Test, { world, alpha, beta, relay, controller }: Fleet) {
  const fromBeta = await ask(world, beta, 'outage', { targetClusterRoles: ['central'] });
  const inBeta = await ask(world, alpha, 'outage', { targetClusterRoles: ['gpu'] });
  const leaving = await ask(world, alpha, 'outage-leaving', { targetClusterRoles: ['gpu'] });
  const before = [await fromBeta.access(t), await inBeta.access(t)];
  const left = await leaving.access(t);

  relay.cut();
  t.hasStrict(await inBeta.until('MemberUnavailable'), {
    conditions: [{ message: 'The member beta cannot be reached. The Space waits for it.' }],
  });
  t.ok(await (await ask(world, alpha, 'meanwhile')).until('Ready'), 'the others are served');
  await leaving.delete();
  await leaving.until('TerminatingFailed');

  await controller.stop();
  controller.start();
  t.ok(await (await ask(world, alpha, 'after-restart')).until('Ready'), 'also by a controller that starts now');
  await eventually(() => controller.errors().includes('reconciling beta--default/outage failed'));
  t.has(await fromBeta.spaces(), [{ metadata: { deletionTimestamp: undefined } }], 'which deletes no Space of beta');
  t.equal(await statusOf(alpha, leaving.path), 200, 'and lets no request go before its namespaces');
  const late = await ask(world, beta, 'while-down');

  relay.restore();
  await late.until('Ready');
  await untilGone(alpha, leaving.path);
  t.ok(await isTerminating(beta, left.namespacePath));
  const after = [await fromBeta.access(t), await inBeta.access(t)];
  t.same(
    after.map(({ secret }) => secret.data),
    before.map(({ secret }) => secret.data),
    'afterwards the kubeconfigs are the same',
  );
}
