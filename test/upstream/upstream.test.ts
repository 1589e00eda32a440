import { json } from 'node:stream/consumers';
import t from 'tap';
import type { KubeObject } from '../support/objects.ts';
import { type Asked, numbered, startScriptedFleet } from '../support/scripted.ts';

t.setTimeout(600_000);

await t.test('through the gateway', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['alpha'], { upstreamTimeoutSeconds: 3 });
  const path = '/clusters/alpha/api/v1/namespaces/default/configmaps';
  const create = (name: string) => client.request('POST', path, { body: { metadata: { name } } });

  const applied: string[] = [];
  /** Applies each write, and then answers as told. */
  function afterApplying(answer: (asked: Asked, object: KubeObject) => unknown): void {
    applied.length = 0;
    upstream.script = async (asked) => {
      const object = (await json(asked.request)) as KubeObject;
      applied.push(object.metadata.name);
      answer(asked, object);
    };
  }
  const created = ({ response }: Asked, object: KubeObject) => response.writeHead(201).end(JSON.stringify(object));

  const failures: Record<string, (asked: Asked) => unknown> = {
    closes: ({ request }) => request.socket.end(),
    'breaks off its answer': ({ response }) => response.writeHead(201).write('{', () => response.destroy()),
    'never answers': () => {},
  };
  for (const [failure, answer] of Object.entries(failures)) {
    await t.test(`a write is not sent again when the server ${failure}`, async (t) => {
      afterApplying(answer);
      const { status, headers, body } = await create('fern');
      t.match({ status, body }, { status: 503, body: { kind: 'Status', message: /may have been applied/ } });
      t.equal(headers['retry-after'], undefined, 'nor will client-go send it again');
      t.same(applied, ['fern']);
    });
  }

  await t.test('while a server closes connections, a client that obeys Retry-After writes nothing twice', async (t) => {
    afterApplying((asked, object) => {
      const { socket } = asked.request;
      if (applied.length % 7 === 0) socket.destroy();
      else created(asked, object).once('finish', () => applied.length % 2 === 0 && socket.destroy());
    });
    const statuses = new Map<string, number>();
    const names = numbered('write', 100);
    const write = async () => {
      for (let name = names.pop(); name; name = names.pop()) {
        let answer = await create(name);
        while (answer.headers['retry-after']) answer = await create(name);
        statuses.set(name, answer.status);
      }
    };
    await Promise.all([write(), write(), write(), write()]);
    t.equal(new Set(applied).size, applied.length);
    t.same(new Set(statuses.values()), new Set([201, 503]));
    t.ok([...statuses].every(([name, status]) => status === 503 || applied.includes(name)));
  });

  await t.test('a write that got 429 is sent again, a few times', async (t) => {
    let asks = 0;
    upstream.script = (asked) =>
      ++asks < 3 ? asked.refuse(429, { 'retry-after': '0' }) : asked.response.writeHead(201).end('{"metadata":{}}');
    t.equal((await create('fern')).status, 201);

    for (const [wait, tries] of [
      ['0', 4],
      ['10', 1],
    ] as const) {
      asks = 0;
      upstream.script = ({ refuse }) => ++asks && refuse(429, { 'retry-after': wait });
      t.equal((await create('fern')).status, 429);
      t.equal(asks, tries, `with Retry-After: ${wait}`);
    }
  });

  await t.test('a read is sent again when its connection was closed', async (t) => {
    let asks = 0;
    upstream.script = ({ request, response }) =>
      asks++ === 0 ? request.socket.end() : response.end('{"metadata":{}}');
    t.equal((await client.request('GET', `${path}/fern`)).status, 200);
  });
});
