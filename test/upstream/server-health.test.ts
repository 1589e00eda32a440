import t, { type Test } from 'tap';
import { aborted, Lifetime, sleep } from '../../lib/async/clock.ts';
import { messageOf, StatusError } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { Health, reportAnswer, reportFault, whyDown } from '../../upstream/health.ts';
import type { HttpRequest, Reply } from '../../upstream/message.ts';
import { NotSent, type Server } from '../../upstream/server.ts';
import { send, type Upstream } from '../../upstream/upstream.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';

const PAINT = '/api/v1/namespaces/default/configmaps/paint';
const SILENT = 'alpha is unavailable: it answers neither requests nor /readyz.';
const [FAILING, BACK] = ['an upstream is failing', 'an upstream is back'];

interface Answer {
  code?: number;
  message?: string;
  afterMs?: number;
}
type Script = Answer | 'hangs' | 'refuses';

/** One upstream in virtual time, whose server answers `/readyz` and all else as `script` says. */
function startUpstream(t: Test) {
  const clock = new VirtualClock();
  const running = new Lifetime();
  t.teardown(() => running.end());
  const script: { readyz: Script; others: Script } = { readyz: {}, others: {} };
  const asked: string[] = [];
  const logged: string[] = [];
  const server = {
    connection: { origin: 'https://alpha' },
    connectionsOpened: 1,
    isClosed: false,
    async send({ path }: HttpRequest, _token: unknown, signal: AbortSignal): Promise<Reply> {
      asked.push(path);
      const answer = path === '/readyz' ? script.readyz : script.others;
      if (answer === 'refuses') throw new NotSent('the connection was refused');
      if (answer === 'hangs') throw await aborted(signal).then(() => signal.reason);
      const { code = 200, message = '', afterMs } = answer;
      if (afterMs) await sleep(clock, afterMs, signal);
      signal.throwIfAborted();
      return { code, headers: {}, body: Buffer.from(JSON.stringify(new StatusError(code, message).status)) };
    },
  };
  const record = (_fields: object, message: string) => logged.push(message);
  const health = new Health({ log: { info: record, warn: record } as unknown as Log, signal: running.signal });
  const upstream: Upstream = {
    name: 'alpha',
    server: server as unknown as Server,
    basePath: '',
    healthPath: '',
    clock,
    health,
  };

  /** The code or the error's message, and how long it took. The clock then stands at most 100 ms after that. */
  async function ask(method = 'GET', path = PAINT): Promise<[outcome: number | string, ms: number]> {
    const began = clock.now();
    let result: [number | string, number] | undefined;
    void send(upstream, { method, path }, running.signal)
      .then(({ code }) => code, messageOf)
      .then((outcome) => (result = [outcome, clock.now() - began]));
    await clock.advance(0);
    while (!result) await clock.advance(100);
    return result;
  }
  const reason = () => health.readinessOf(upstream).reason;
  return { clock, running, script, asked, logged, server, health, upstream, ask, reason };
}

await t.test('a silent server fails the first read within 5 s and later ones at once, until a probe', async (t) => {
  const { clock, script, logged, ask, reason } = startUpstream(t);
  script.readyz = script.others = 'hangs';
  t.same(await ask(), [SILENT, 4500]);
  await clock.advance(600_000);
  t.same(await ask(), [SILENT, 0]);
  t.same(await ask('PUT'), [SILENT, 0]);
  t.equal(reason(), 'Unavailable');

  script.readyz = script.others = {};
  await clock.advance(5000);
  t.same([reason(), await ask()], ['Ready', [200, 0]]);
  t.same(logged, [FAILING, BACK]);
});

await t.test('a write that was sent waits for its answer', async (t) => {
  const { script, ask } = startUpstream(t);
  Object.assign(script, { readyz: 'hangs', others: { afterMs: 20_000 } });
  t.same(await ask('PUT'), [200, 20_000]);
});

await t.test('neither a slow request nor a 5xx makes a ready server fail', async (t) => {
  const { clock, script, logged, ask } = startUpstream(t);
  script.others = { afterMs: 25_000 };
  t.same(await ask(), [200, 25_000]);
  script.others = { code: 500 };
  t.same(await ask(), [500, 0]);
  await clock.advance(60_000);
  t.same(logged, []);
  t.equal(clock.pendingTimers, 0, 'and one that is idle is not probed');
});

await t.test('a server that is slow at everything is given more time', async (t) => {
  const { clock, script, ask } = startUpstream(t);
  script.readyz = script.others = { afterMs: 8000 };
  t.same(await ask(), [SILENT, 4500]);
  await clock.advance(30_000);
  t.same(await ask(), [200, 8000]);
});

await t.test('a server whose etcd hangs stays silent, though its /readyz answers', async (t) => {
  const { clock, script, logged, ask } = startUpstream(t);
  Object.assign(script, { readyz: { code: 500, afterMs: 2000 }, others: 'hangs' });
  const message = 'alpha is unavailable: it is not ready (/readyz answers 500).';
  t.same(await ask(), [message, 4500]);
  await clock.advance(60_000);
  t.same(await ask(), [message, 0]);
  t.same(logged, [FAILING]);
});

await t.test('a server that refuses connections is still tried, and is probed until the gateway stops', async (t) => {
  const { clock, running, script, logged, ask, reason } = startUpstream(t);
  script.readyz = script.others = 'refuses';
  await ask();
  await clock.advance(10_000);
  t.same([reason(), logged], ['Unavailable', [FAILING]]);
  script.others = {};
  t.same(await ask(), [200, 0]);
  running.end();
  t.equal(clock.pendingTimers, 0);
});

await t.test('a 404', async (t) => {
  const { clock, script, asked, server, ask } = startUpstream(t);
  async function cost(answer: Answer, path = PAINT) {
    script.others = answer;
    asked.length = 0;
    return [(await ask('GET', path))[0], asked.length];
  }
  const missing = { code: 404, message: 'configmaps "paint" not found' };
  const unrouted = { code: 404, message: 'the server could not find the requested resource' };
  t.same(await cost(missing), [404, 1], 'from the storage costs one request');
  t.same(await cost({ ...missing, message: 'namespaces "default" not found' }), [404, 3], 'any other is confirmed');
  t.same(await cost(unrouted), [404, 1], 'but not just after /readyz was 200');
  await clock.advance(1000);
  t.same(await cost(missing, `${PAINT}?resourceVersion=0`), [404, 3], 'one that may be from a cache is confirmed');

  const notReady = 'alpha is unavailable: it is not ready (/readyz answers 500).';
  script.readyz = { code: 500 };
  server.connectionsOpened++;
  t.same(await cost(unrouted), [notReady, 2], 'after a new connection, as a restart needs, it is not believed');
  t.same(await cost({ code: 403 }), [notReady, 2], 'nor is a 403');
  t.same(await cost(missing), [notReady, 2], 'nor any 404 while the server is known not to be ready');
});

await t.test('a bad answer', async (t) => {
  const { clock, logged, health, upstream, reason } = startUpstream(t);
  await health.ofServer(upstream).confirm();
  for (let times = 0; times < 20; times++) {
    reportFault(upstream, 'a list of pods', 'InvalidAnswer', 'it is garbage');
    reportAnswer(upstream, 'a list of pods');
    await clock.advance(1000);
  }
  t.same([reason(), logged], ['InvalidAnswer', [FAILING]], 'that comes and goes is logged once');
  await clock.advance(4000);
  t.same([reason(), logged], ['Ready', [FAILING, BACK]]);

  reportFault(upstream, 'a list of pods', 'AnswerTooSlow', 'it drips');
  reportAnswer(upstream, 'a list of nodes');
  t.same(
    [whyDown(upstream, 'a list of pods')?.code, whyDown(upstream, 'a list of nodes')],
    [503, undefined],
    'that was too slow holds back only the same read',
  );
  await clock.advance(30_000);
  t.same([whyDown(upstream, 'a list of pods'), reason()], [undefined, 'AnswerTooSlow'], 'for 30 s');
  await clock.advance(270_000);
  t.equal(reason(), 'Ready', 'and is forgotten after 5 minutes');
  t.same([...health.failures.values()], [0, 1, 0, 1]);
});
