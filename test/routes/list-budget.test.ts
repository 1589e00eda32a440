import { once } from 'node:events';
import { connect } from 'node:http2';
import t from 'tap';
import { warning } from '../support/messages.ts';
import { CONFIG_MAPS, numbered, startScriptedFleet } from '../support/scripted.ts';
import { namesIn } from '../support/scripted-clients.ts';

await t.test('a member that drips is left out at its deadline, and then not asked for a while', async (t) => {
  const { upstream, gateway } = await startScriptedFleet(t, ['alpha', 'beta'], { listTimeoutSeconds: 2 });
  const client = await gateway.client('/', { skipUnavailable: true });
  upstream.store('alpha').put({ name: 'a' });
  let asks = 0;
  upstream.script = ({ cluster, serve, response }) =>
    cluster === 'beta' ? response.write(' '.repeat(++asks)) : serve();
  const leftOut = warning('workspace beta is unavailable: a page of its list took over 2 s. It is left out.');
  for (const turn of ['first', 'next']) {
    const { body, headers } = await client.request('GET', CONFIG_MAPS);
    t.strictSame([namesIn(body), headers.warning, asks], [['a'], leftOut, 1], turn);
  }
});

await t.test('large objects', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['alpha'], { budgetBytes: 8 * 2 ** 20 });
  const names = numbered('o', 12);
  const data = { a: 'x'.repeat(600_000) };
  for (const name of names) upstream.store('alpha').put({ name, data });

  await t.test("fill a client's page from several smaller ones", async (t) => {
    const { body } = await client.request('GET', `${CONFIG_MAPS}?limit=10`);
    const rest = await client.request('GET', `${CONFIG_MAPS}?limit=10&continue=${String(body.metadata.continue)}`);
    t.strictSame([namesIn(body), namesIn(rest.body)], [names.slice(0, 10).sort(), names.slice(10)]);
  });

  await t.test('are read by name in turns', async (t) => {
    upstream.script = ({ response }) => response.end(JSON.stringify({ metadata: { name: 'o' }, data }));
    const get = () => client.request('GET', '/clusters/alpha/api/v1/namespaces/default/configmaps/o');
    for (const { body } of await Promise.all(names.map(get))) t.strictSame(body.data, data);
  });
});

await t.test('lists that a client does not read leave its connection open to other requests', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['alpha']);
  for (const name of ['a', 'b']) upstream.store('alpha').put({ name, data: { a: 'x'.repeat(1_000_000) } });
  const { url, ca, token } = client.target;
  const session = connect(new URL(url).origin, { ca });
  const ask = () => session.request({ ':path': CONFIG_MAPS, authorization: `Bearer ${token}` }).on('error', () => {});
  try {
    for (let count = 0; count < 12; count++) t.equal((await once(ask(), 'response'))[0][':status'], 200);
  } finally {
    session.destroy();
  }
});
