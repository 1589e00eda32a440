import t from 'tap';
import { trafficSchema } from '../../../config/traffic.ts';
import { Traffic } from '../../../server/traffic/rules.ts';

function trafficWith(rules) {
  const time = { now: 0 };
  const warnings = [];
  const log = { warn: (fields) => warnings.push(fields) };
  const traffic = new Traffic(trafficSchema.parse(rules), { clock: { now: () => time.now }, log });

  /** The refusal's Status, or what was admitted. */
  function ask({ caller = 'ada', id = 'alpha', path, ...request } = {}) {
    const workspace = id === null ? undefined : { id, path };
    try {
      const fault = traffic.admit({
        caller: { name: caller, key: caller },
        workspace,
        request: { verb: 'delete', group: '', resource: 'pods', ...request },
      });
      return { code: 200, fault: fault?.name };
    } catch (error) {
      return error.status;
    }
  }
  const codes = (count, subject) => Array.from({ length: count }, () => ask(subject).code);
  return { traffic, time, warnings, ask, codes };
}

const tooManyRequests = (message, retryAfterSeconds) => ({
  kind: 'Status',
  apiVersion: 'v1',
  metadata: {},
  status: 'Failure',
  message,
  reason: 'TooManyRequests',
  details: { retryAfterSeconds },
  code: 429,
});
const tripped = `The gateway's breaker "b" has tripped on too many of these requests.`;

const lease = { group: 'coordination.k8s.io', resource: 'leases', verb: 'update' };

t.test('a rule applies to the requests that each of its keys matches', async (t) => {
  const table = [
    [{}, {}, true],
    [{ callers: ['ada'] }, { caller: 'adam' }, false],
    [{ callers: ['wildgate:token:*'] }, { caller: 'wildgate:token:painter' }, true],
    [{ workspaces: ['alpha'] }, { id: 'beta' }, false],
    [{ workspaces: ['root:org:*'] }, { id: 'x1', path: 'root:org:a' }, true],
    [{ workspaces: ['*'] }, { id: null, verb: 'list' }, false],
    [{ groups: [''] }, {}, true],
    [{ groups: [''] }, { group: 'apps' }, false],
    [{ resources: ['pods'] }, { subresource: 'exec' }, true],
    [{ resources: ['pods/exec'] }, {}, false],
    [{ verbs: ['delete'] }, { verb: 'deletecollection' }, false],
    [{ verbs: ['delete'], workspaces: ['beta'] }, {}, false],
    [{}, lease, false],
    [{ groups: ['coordination.k8s.io'], resources: ['*'] }, lease, false],
    [{ resources: ['leases'] }, lease, true],
  ];
  for (const [match, subject, applies] of table) {
    const { ask } = trafficWith({ faults: [{ name: 'f', match, status: 500 }] });
    t.equal(ask(subject).fault === 'f', applies, `${JSON.stringify(match)} on ${JSON.stringify(subject)}`);
  }
});

t.test('a bucket passes its burst, then its rate, for each caller and workspace', async (t) => {
  const { time, ask, codes } = trafficWith({ limits: [{ name: 'slow', perSecond: 0.5, burst: 3 }] });
  t.same(codes(4), [200, 200, 200, 429]);
  t.strictSame(ask(), tooManyRequests(`The gateway's limit "slow" allows no more of these requests just now.`, 2));
  t.same([ask({ id: 'beta' }).code, ask({ caller: 'bob' }).code], [200, 200]);
  time.now = 2000;
  t.same(codes(2), [200, 429]);
  time.now = 3_600_000;
  t.same(codes(4), [200, 200, 200, 429], 'it saves up no more than the burst');
});

t.test('with nothing in per, all requests share one bucket', async (t) => {
  const { ask } = trafficWith({ limits: [{ name: 'all', perSecond: 1, per: [] }] });
  t.same([ask().code, ask({ id: 'beta', caller: 'bob' }).code], [200, 429]);
});

t.test("a request that one rule refuses takes nothing from another's count", async (t) => {
  const { codes } = trafficWith({
    limits: [
      { name: 'shared', perSecond: 3, per: [] },
      { name: 'each', perSecond: 1 },
    ],
  });
  t.same(codes(5), [200, 429, 429, 429, 429]);
  t.same(codes(1, { id: 'beta' }), [200]);
});

t.test('a breaker trips past its count within the window, and recovers by its timer', async (t) => {
  const { time, warnings, ask, codes } = trafficWith({ breakers: [{ name: 'b', requests: 2, recoverSeconds: 300 }] });
  t.same(codes(2), [200, 200]);
  time.now = 60_000;
  t.same(codes(3), [200, 200, 429], 'the first two have left the window');
  t.same(warnings, [{ rule: 'b', count: '["ada","alpha"]' }]);
  time.now = 359_000;
  t.strictSame(ask(), tooManyRequests(`${tripped} It recovers in 1 s.`, 1));
  time.now = 360_000;
  t.same(codes(3), [200, 200, 429]);
});

t.test('a breaker without a timer stays open through other edits, until its reset key changes', async (t) => {
  const breaker = { name: 'b', requests: 1 };
  const { traffic, time, ask, codes } = trafficWith({ breakers: [breaker] });
  t.same(codes(2), [200, 429]);
  time.now = 1e9;
  traffic.apply(trafficSchema.parse({ breakers: [breaker], limits: [{ name: 'l', perSecond: 100 }] }));
  t.strictSame(ask(), tooManyRequests(`${tripped} It stays open until its reset key in the config is changed.`, 30));
  traffic.apply(trafficSchema.parse({ breakers: [{ ...breaker, reset: 1 }] }));
  t.same(codes(2), [200, 429]);
});

t.test('a fault hits its percentage of requests', async (t) => {
  const hits = (percent) => {
    const { ask } = trafficWith({ faults: [{ name: 'f', status: 500, percent }] });
    return Array.from({ length: 10_000 }, () => ask()).filter(({ fault }) => fault).length;
  };
  t.same([hits(0), hits(100)], [0, 10_000]);
  // Eleven standard deviations.
  t.ok(Math.abs(hits(25) - 2500) < 500);
});
