import t from 'tap';
import type { Caller } from '../../../auth/caller.ts';
import * as errors from '../../../lib/kube/errors.ts';
import { requestFor } from '../../../lib/kube/resource.ts';
import { readStatus, type StatusError } from '../../../lib/kube/status.ts';
import { narrowed } from '../../../server/console/data/diagnosis.ts';
import { explain, isRefusal } from '../../../server/console/record/explain.ts';
import { ownerKey } from '../../../server/console/record/owner.ts';
import { Rates } from '../../../server/console/record/rates.ts';
import { type Refusal, Refusals } from '../../../server/console/record/refusals.ts';
import type { Copy } from '../../../views/copy/copy.ts';
import { keptObject } from '../../../views/copy/kept-in-home.ts';

const NOW = 1_800_000_000_000;
const CONTENT = 'hunter2';

const caller = (name: string, scope: Caller['scope'] = {}, groups: string[] = []): Caller => ({
  user: { name, groups },
  rights: { of: 'gateway' },
  scope: { path: '/flat', ...scope },
});

const fromUpstream = (code: number, message: string): StatusError =>
  readStatus(code, Buffer.from(JSON.stringify({ kind: 'Status', message, reason: CONTENT })));

const secrets = { group: '', version: 'v1', resource: 'secrets' };

await t.test('a reason keeps the cause, and never what may quote an object', async (t) => {
  const rbac = 'User "ann" cannot get resource "pods" in API group "" in the namespace "a"';
  const says = "The workspace's API server";
  const lease = { group: 'coordination.k8s.io', version: 'v1', resource: 'leases', namespace: 'a', name: 'lock' };
  const copy = { member: { id: 'alpha' }, homeNamespaces: ['operators'] } as unknown as Copy;
  const plan = keptObject(copy, requestFor(lease, 'DELETE', 'delete'));
  const cases: [StatusError, string][] = [
    [errors.forbidden('the token is read-only'), 'The token is read-only.'],
    [
      errors.notAMember('a. B'),
      'Workspace "a. B" is not a member of this virtual workspace, or is outside the token\'s scope.',
    ],
    [errors.noContext(requestFor(secrets, 'POST', 'create')), 'This create of secrets names no workspace.'],
    [errors.tooMany('open watches', 3, 'maxWatches'), 'There are already 3 open watches.'],
    [
      plan.translateRefusal!(fromUpstream(403, `"lock.a.copy.alpha" has ${CONTENT}`)),
      `${says} answered 403 Forbidden.`,
    ],
    [errors.badBody(CONTENT), 'The gateway answered 400 Bad Request.'],
    [errors.invalid('spec.name', CONTENT), 'The gateway answered 422 Unprocessable Entity.'],
    [fromUpstream(403, `pods "${CONTENT}" is forbidden: ${rbac}`), `${rbac}.`],
    [fromUpstream(403, `violates PodSecurity: ${CONTENT}`), `${says} answered 403 Forbidden.`],
    [fromUpstream(422, `Invalid value: "${CONTENT}"`), `${says} answered 422 Unprocessable Entity.`],
    [fromUpstream(500, `cannot decode ${CONTENT}`), `${says} answered 500 Internal Server Error.`],
    [
      fromUpstream(400, `admission webhook "w" denied the request: ${CONTENT}`),
      `${says} says: admission webhook "w" denied the request.`,
    ],
    [
      errors.unavailable('workspace a', `conversion webhook for x.dev/v1, Kind=Fern failed: ${CONTENT}`),
      `${says} says: conversion webhook for x.dev/v1, Kind=Fern failed.`,
    ],
  ];
  for (const [refusal, reason] of cases) {
    const explanation = explain(refusal.code, refusal);
    t.strictSame([explanation.reason, explanation.fix.includes(CONTENT)], [reason, false]);
  }
  t.equal(
    explain(429, errors.tooMany('watches', 3, 'maxWatches')).fix,
    "The gateway's maxWatches setting allows more.",
  );
});

await t.test('a 404 or a 409 counts only if the gateway had no way to place the request', async (t) => {
  const counts = (refusal: StatusError) => isRefusal(refusal.code, refusal);
  const routine = [errors.notFound(secrets, 'a'), errors.alreadyExists(secrets, 'a'), fromUpstream(409, 'modified')];
  const misdirected = [
    errors.noSuchVirtualWorkspace('it is gone'),
    errors.ambiguousName(secrets, 'a', ['alpha', 'beta']),
    errors.kindNotInWorkspace(requestFor(secrets, 'POST', 'create'), 'Secret', 'alpha'),
  ];
  t.strictSame(
    [routine.map(counts), misdirected.map(counts)],
    [
      [false, false, false],
      [true, true, true],
    ],
  );
});

await t.test('callers share their traffic only if they are the same in name, rights and confinement', async (t) => {
  const different = [
    caller('a'),
    caller('b'),
    caller('a', { path: '/' }),
    caller('a', { workspaces: ['alpha'] }),
    caller('a', { selector: 'tier=gold' }),
    caller('a', { shard: { index: 0, count: 2 } }),
    caller('a', { shard: { index: 0, count: 3 } }),
    caller('a', {}, ['admins']),
    { ...caller('a'), rights: { of: 'user' as const } },
  ];
  t.equal(new Set(different.map(ownerKey)).size, different.length);
  const path = '/clusters/alpha';
  t.equal(ownerKey(caller('a', { path })), ownerKey(caller('a', { path, workspaces: ['alpha'] })));
});

await t.test('refusals are bounded in number, size and age, and one owner cannot push out another', async (t) => {
  const refusal = (resource: string): Refusal => ({
    type: 'request',

    caller: 'a',
    verb: 'get',
    resource,
    workspace: '',
    code: '403',
    object: '',
    reason: '',
    fix: '',
    requestId: '',
  });
  const refusals = new Refusals();
  refusals.add('quiet', refusal('x'.repeat(60_000)), NOW);
  for (let n = 0; n < 1000; n++) refusals.add('noisy', refusal(`r${n}`), NOW);
  t.strictSame(
    refusals.list('quiet', NOW).map(({ resource }) => resource.length),
    [301],
  );
  t.equal(refusals.list('noisy', NOW).length, 50);
  for (let n = 0; n < 1000; n++) refusals.add(`owner${n}`, refusal('pods'), NOW);
  t.strictSame(
    [NOW, NOW + 3_600_000].map((now) => refusals.list(undefined, now).length),
    [100, 0],
  );
});

await t.test('rates cover the last two minutes, by the busiest callers', async (t) => {
  const rates = new Rates();
  const nonZero = (counts: number[]) => counts.flatMap((count, index) => (count > 0 ? [[index, count]] : []));
  const own = (now: number) => nonZero(rates.read(caller('c1'), now).callers[0]!.requests);
  for (let n = 1; n <= 7; n++) rates.add(caller(`c${n}`), 'requests', n, NOW);
  t.strictSame(
    rates.read(undefined, NOW + 1000).callers.map(({ name, requests }) => `${name} ${requests.at(-1)}`),
    ['c3 3', 'c4 4', 'c5 5', 'c6 6', 'c7 7', 'Others 3'],
  );
  t.strictSame([own(NOW), own(NOW + 1000), own(NOW + 120_000), own(NOW + 121_000)], [[], [[119, 1]], [[0, 1]], []]);
  rates.add(caller('c1'), 'requests', 5, NOW + 121_000);
  t.strictSame(own(NOW + 122_000), [[119, 5]], 'a slot that comes round again starts at zero');
});

await t.test(
  'a confined caller learns that its tenant was not checked, and nothing of the cause or of others',
  async (t) => {
    const finding = (code: string, workspace: string) => ({
      code,
      workspace,
      object: '',
      cause: `of ${code}`,
      fix: '',
    });
    const all = ['alpha', 'beta', 'home'].flatMap((name) => [
      finding('unreachable', name),
      finding('claim-not-accepted', name),
    ]);
    t.strictSame(
      narrowed(all, new Set(['alpha']), 'home').map(({ code, workspace, cause }) => [
        code,
        workspace,
        cause.startsWith('of '),
      ]),
      [
        ['claim-not-accepted', 'alpha', true],
        ['withheld', 'alpha', false],
        ['withheld', 'home', false],
      ],
    );
  },
);
