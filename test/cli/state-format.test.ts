import { cp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { decodeJwt } from 'jose';
import t from 'tap';
import { parse } from 'yaml';
import { Client } from '../support/client.ts';
import { startStubUpstream, wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { scratchFolder } from '../support/scratch.ts';

t.setTimeout(600_000);

await t.test('a state folder of format 1, and a token made with it, keep working', async (t) => {
  const dir = await scratchFolder(t);
  await cp(fileURLToPath(import.meta.resolve('#package/test/cli/state-format-1')), dir, { recursive: true });
  const read = (name: string) => readFile(join(dir, name), 'utf8');
  const secrets = () => Promise.all([read('state/keys.json'), read('state/ca.pem')]);
  const [before, ca, token] = [await secrets(), await read('state/ca.crt'), (await read('token')).trim()];
  await startStubUpstream(t, dir);
  const wildgate = wildgateIn(t, dir);

  const printed = parse(await wildgate.output('kubeconfig /flat --state-dir state'));
  t.equal(printed.clusters[0].cluster.server, 'https://localhost:8443/flat');
  await wildgate.output('init --state-dir state');
  const { url } = await wildgate.serve('--kubeconfig stub.kubeconfig --state-dir state');
  const client = new Client({ url, ca, token });
  t.teardown(() => client.close());
  t.equal((await client.get('/clusters/home/version')).gitVersion, 'v1.34.0');
  t.hasStrict(await client.request('DELETE', '/api/v1/namespaces/a'), {
    status: 403,
    body: { message: 'Forbidden: the token is read-only.' },
  });
  t.same(await secrets(), before);

  const { name, jti } = decodeJwt<{ name?: string }>(token);
  await wildgate.output(`revoke-token ${name ?? jti} --state-dir state`);
  t.ok(await eventually(async () => (await client.request('GET', '/version')).status === 401), 'until it is revoked');
});
