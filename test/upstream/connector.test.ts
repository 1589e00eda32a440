import { createPrivateKey, webcrypto } from 'node:crypto';
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { gzipSync } from 'node:zlib';
import * as x509 from '@peculiar/x509';
import t, { type Test } from 'tap';
import { WebSocket, WebSocketServer } from 'ws';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import type { Connection } from '../../upstream/connection.ts';
import { type HttpRequest, readAll } from '../../upstream/message.ts';
import { Server } from '../../upstream/server.ts';
import { createGateway } from '../../server/gateway.ts';
import { askToUpgrade, PROTOCOLS } from '../routes/upgrades.ts';
import type { Client } from '../support/client.ts';
import { rejectionOf } from '../support/messages.ts';
import { startProxy } from '../support/proxies.ts';
import { scratchFolder } from '../support/scratch.ts';
import { parse } from 'yaml';

const authority = await createAuthority('test');
const serving = await issueServing(authority, ['127.0.0.1', '::1', '10.96.0.1', 'cluster.invalid']);
const pods = {
  resources: ['pods', 'pods/exec'].map((name) => ({ name, kind: 'Pod', namespaced: true, verbs: ['get', 'create'] })),
};
const documents: Record<string, object> = { '/api': { versions: ['v1'] }, '/apis': { groups: [] }, '/api/v1': pods };

/** A server that tells the protocol and the SNI of a request, has 4 MiB at `/large`, and echoes in tunnels. */
async function listen(t: Test, tls: object = serving, host = '127.0.0.1') {
  const listener = createSecureServer(
    { ...tls, allowHTTP1: true },
    ({ url, headers, httpVersion, socket }, response) => {
      if (documents[url]) return void response.end(JSON.stringify(documents[url]));
      const text = url === '/large' ? 'x'.repeat(2 ** 22) : `${httpVersion} ${(socket as TLSSocket).servername || '-'}`;
      if (headers['accept-encoding'] !== 'gzip') return void response.end(text);
      response.writeHead(200, { 'content-encoding': 'gzip', 'x-gzip': 'yes' }).end(gzipSync(text));
    },
  );
  const webSockets = new WebSocketServer({ noServer: true });
  listener.on('upgrade', (request, socket: Socket, head) => {
    if (request.url === '/ws') return webSockets.handleUpgrade(request, socket, head, (ws) => ws.send('hello'));
    socket.write(
      `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${request.headers.upgrade}\r\n\r\n`,
    );
    socket.on('error', () => {}).pipe(socket);
  });
  await once(listener.listen(0, host), 'listening');
  t.teardown(() => void listener.close());
  return (listener.address() as AddressInfo).port;
}

function open(t: Test, connection: Omit<Connection, 'basePath'>) {
  const server = new Server({ basePath: '', ca: authority.cert, ...connection }, { timeoutMs: 60_000 });
  t.teardown(() => server.close());
  const send = (request?: Partial<HttpRequest>) =>
    server.send({ method: 'GET', path: '/', ...request }, undefined, new AbortController().signal);
  return {
    server,
    send,
    ask: async (request?: Partial<HttpRequest>) => String(await readAll((await send(request)).body)),
  };
}

for (const scheme of ['http', 'https', 'socks5'] as const) {
  await t.test(`every kind of request passes a proxy at ${scheme}://`, async (t) => {
    const proxy = await startProxy(t, scheme, serving);
    const origin = `https://cluster.invalid:${await listen(t)}`;
    const { server, ask } = open(t, { origin, proxyUrl: proxy.url });
    t.equal(await ask(), '1.1 cluster.invalid');
    t.equal(await ask({ isWatch: true }), '2.0 cluster.invalid');
    const ws = new WebSocket(`${origin}/ws`, { agent: (await server.ownCredentials()).agent });
    t.equal(String((await once(ws, 'message'))[0]), 'hello');
    ws.terminate();
    t.strictSame(proxy.asked, Array(3).fill('cluster.invalid'));

    const cluster = { server: origin, 'proxy-url': proxy.url, 'certificate-authority-data': btoa(authority.cert) };
    const gateway = await createGateway({
      kubeconfig: { clusters: [{ name: 'a', cluster }], contexts: [{ name: 'a', context: { cluster: 'a' } }] },
      stateDir: join(await scratchFolder(t), 'state'),
      listen: '127.0.0.1:0',
      logLevel: 'silent',
    });
    t.teardown(() => gateway.close());
    const { clusters, users } = parse(await gateway.kubeconfig('/clusters/a'));
    const { server: url, 'certificate-authority-data': ca } = clusters[0].cluster;
    const client = { target: { url, ca: atob(ca), token: users[0].user.token } } as Client;
    for (const protocol of PROTOCOLS) {
      const [, tunnel] = await once(askToUpgrade(client, protocol, '/api/v1/namespaces/a/pods/b/exec'), 'upgrade');
      tunnel.write('ping');
      t.equal(String((await once(tunnel, 'data'))[0]), 'ping', protocol);
      tunnel.destroy();
    }

    const why = scheme === 'socks5' ? 'Socks5 Authentication failed' : 'it answers CONNECT with 407';
    const refused = open(t, { origin, proxyUrl: proxy.urlWith('me:wrong') });
    t.equal(await rejectionOf(refused.ask()), `the proxy at ${proxy.host} failed: ${why}`);
    const misnamed = open(t, { origin: origin.replace('cluster', 'other'), proxyUrl: proxy.url });
    t.match(await rejectionOf(misnamed.ask()), /does not match certificate/);
  });
}

await t.test('HTTPS_PROXY applies without a proxy-url, but never to loopback', async (t) => {
  const [proxy, port] = [await startProxy(t, 'http'), await listen(t)];
  t.intercept(process, 'env', { value: { ...process.env, HTTPS_PROXY: proxy.url, NO_PROXY: 'other.invalid' } });
  for (const host of ['cluster.invalid', '127.0.0.1']) await open(t, { origin: `https://${host}:${port}` }).ask();
  t.strictSame(proxy.asked, ['cluster.invalid']);
});

await t.test('any certificate of the chain can be the CA', async (t) => {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const rootKey = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=intermediate',
    issuer: new x509.X509Certificate(authority.cert).subjectName,
    notBefore: new Date(0),
    notAfter: new Date(Date.now() + 3_600_000),
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', rootKey, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [new x509.BasicConstraintsExtension(true, 0, true)],
  });
  const key = x509.PemConverter.encode(await webcrypto.subtle.exportKey('pkcs8', keys.privateKey), 'PRIVATE KEY');
  const intermediate = { cert: certificate.toString('pem'), key };
  const leaf = await issueServing(intermediate, ['127.0.0.1']);
  const origin = `https://127.0.0.1:${await listen(t, leaf)}`;
  t.equal(await open(t, { origin, ca: intermediate.cert }).ask(), '1.1 -');
  t.equal(await open(t, { origin, ca: leaf.cert }).ask(), '1.1 -');
  const sibling = await issueServing(intermediate, ['127.0.0.1']);
  t.match(await rejectionOf(open(t, { origin, ca: sibling.cert }).ask()), /certificate/);
});

await t.test('tls-server-name is what the certificate must have, and an address is no SNI', async (t) => {
  const origin = `https://localhost:${await listen(t)}`;
  t.equal(await open(t, { origin, serverName: 'cluster.invalid' }).ask(), '1.1 cluster.invalid');
  for (const serverName of ['10.96.0.1', '::1']) t.equal(await open(t, { origin, serverName }).ask(), '1.1 -');
  t.match(await rejectionOf(open(t, { origin, serverName: '10.96.0.2' }).ask()), /does not match certificate/);
});

await t.test('a server may have an IPv6 address', async (t) => {
  const port = await listen(t, serving, '::1').catch(() => undefined);
  if (!port) return t.pass('IPv6', { skip: 'loopback has no IPv6' });
  const { ask } = open(t, { origin: `https://[::1]:${port}` });
  t.strictSame([await ask(), await ask({ isWatch: true })], ['1.1 -', '2.0 -']);
});

await t.test('bulk reads across a network are compressed, and limits count what they unpack to', async (t) => {
  const origin = `https://127.0.0.1:${await listen(t)}`;
  const proxyUrl = (await startProxy(t, 'http')).url;
  const isCompressed = async (connection: object, isBulk: boolean) =>
    (await open(t, { origin, ...connection }).send({ isBulk })).headers['x-gzip'] === 'yes';
  t.equal(await isCompressed({ proxyUrl }, true), true);
  t.equal(await isCompressed({ proxyUrl }, false), false);
  t.equal(await isCompressed({ proxyUrl, disableCompression: true }, true), false);
  t.equal(await isCompressed({}, true), false);

  const { ask, send } = open(t, { origin, proxyUrl });
  t.equal((await ask({ path: '/large', isBulk: true })).length, 2 ** 22);
  const { body } = await send({ path: '/large', isBulk: true });
  t.equal(await rejectionOf(readAll(body, 2 ** 20)), 'it is larger than 1 MiB');
});
