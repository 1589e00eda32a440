import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import t from 'tap';
import { createAuthority, issueClient, issueServing } from '../../server/certificates.ts';
import { scratchFolder } from '../support/scratch.ts';
import { MIRROR, startMirrored } from './scripted.ts';

const dir = await scratchFolder(t);
const [trusted, untrusted] = await Promise.all([createAuthority('clients'), createAuthority('clients')]);
const clientCaFile = join(dir, 'clients.crt');
await writeFile(clientCaFile, trusted.cert);
const { gateway, ca, mirror } = await startMirrored(t, dir, { clientCaFile });

await t.test("a certificate's name and organizations are impersonated", async (t) => {
  const { body } = await mirror(await issueClient(trusted, 'ann', ['ops', 'dev']));
  t.hasStrict(body.headers, { 'impersonate-user': 'ann', 'impersonate-group': 'ops, dev' });
});

await t.test('a certificate is refused unless it is trusted, for a client, and of an ordinary name', async (t) => {
  const table = {
    "another CA's": issueClient(untrusted, 'ann', []),
    "a server's": issueServing(trusted, ['127.0.0.1']),
    'a system user': issueClient(trusted, 'system:kube-scheduler', []),
    'a system group': issueClient(trusted, 'ann', ['system:masters']),
    'a padded system group': issueClient(trusted, 'ann', [' system:masters']),
    "a fleet member's name": issueClient(trusted, 'wildgate:workspace:alpha', []),
  };
  for (const [which, pair] of Object.entries(table)) t.equal((await mirror(await pair)).status, 401, which);
});

await t.test('without a client CA, no certificate counts', async (t) => {
  const { mirror } = await startMirrored(t, dir);
  t.equal((await mirror(await issueClient(trusted, 'ann', []))).status, 401);
});

await t.test('a resumed TLS session proves no more than its first handshake', async (t) => {
  const table = [
    ['no certificate', {}, 401],
    ['an untrusted one', await issueClient(untrusted, 'ann', []), 401],
    ['a trusted one', await issueClient(trusted, 'ann', []), 200],
  ] as const;
  for (const maxVersion of ['TLSv1.2', 'TLSv1.3'] as const) {
    for (const [which, pair, status] of table) {
      const agent = new Agent({ ca, maxVersion, ...pair });
      const ask = async () => {
        const [response] = (await once(get(gateway.url + MIRROR, { agent }), 'response')) as [IncomingMessage];
        const resumed = (response.socket as TLSSocket).isSessionReused();
        await once(response.resume(), 'end');
        return [resumed, response.statusCode];
      };
      t.same([...(await ask()), ...(await ask())], [false, status, true, status], `${which}, ${maxVersion}`);
    }
  }
});
