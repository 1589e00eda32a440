import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { connect, createServer, type TLSSocket } from 'node:tls';
import t from 'tap';
import { createAuthority, issueClient, issueServing } from '../../server/certificates.ts';

const ca = await createAuthority('test authority');

await t.test('a server and a client of one authority trust each other', async (t) => {
  const server = createServer({ ...(await issueServing(ca, ['127.0.0.1'])), ca: ca.cert, requestCert: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());

  const { port } = server.address() as AddressInfo;
  const client = connect({ host: '127.0.0.1', port, ca: ca.cert, ...(await issueClient(ca, 'ada', ['ops', 'dev'])) });
  t.teardown(() => client.destroy());
  const [accepted] = (await once(server, 'secureConnection')) as [TLSSocket];

  t.ok(client.authorized);
  t.ok(accepted.authorized);
  t.same({ ...accepted.getPeerCertificate().subject }, { CN: 'ada', O: ['ops', 'dev'] });
});

await t.test('a serving certificate names its hosts and no others', async (t) => {
  const serving = new X509Certificate((await issueServing(ca, ['gate.example', '10.0.0.1', '::1'])).cert);
  t.ok(serving.checkHost('gate.example'));
  t.ok(serving.checkIP('10.0.0.1'));
  t.ok(serving.checkIP('::1'));
  t.notOk(serving.checkHost('other.example'));
  await t.rejects(issueServing(ca, []), /at least one host/);
});

await t.test('a leaf is no authority, has one purpose, and is valid on a clock that runs behind', async (t) => {
  const leaf = new X509Certificate((await issueClient(ca, 'ada', [])).cert);
  t.equal(leaf.ca, false);
  t.same(leaf.keyUsage, ['1.3.6.1.5.5.7.3.2']);
  t.ok(Date.parse(leaf.validFrom) < Date.now() - 60_000);
});

await t.test('punctuation in a user or a group stays text', async (t) => {
  const leaf = new X509Certificate((await issueClient(ca, '#ada, O=system:masters', ['"a\\b"'])).cert);
  t.same({ ...leaf.toLegacyObject().subject }, { CN: '#ada, O=system:masters', O: '"a\\b"' });
});
