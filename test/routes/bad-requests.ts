/** Whatever a client gets wrong, it is told so in a Status, over HTTP/1.1 and HTTP/2 alike. */
import { once } from 'node:events';
import { connect } from 'node:http2';
import type { Test } from 'tap';
import { mediaTypes } from '../../lib/kube/body.ts';
import { readAll } from '../../upstream/message.ts';
import { type Answer, Client, type Target } from '../support/client.ts';
import { CLUSTER_HEADER, CONFIG_MAPS, configMap, refused, type Stage } from './stage.ts';

type Options = { body?: string | Buffer; headers?: Record<string, string> };
type Send = (method: string, path: string, options?: Options) => Promise<Answer<unknown>>;

function overHttp1(t: Test, target: Target): Send {
  const client = new Client(target);
  t.teardown(() => client.close());
  return (method, path, options) => client.request(method, path, options);
}

function overHttp2(t: Test, { url, ca, token }: Target): Send {
  const session = connect(url, { ca });
  t.teardown(() => session.destroy());
  return async (method, path, { body, headers } = {}) => {
    const authorization = token && `Bearer ${token}`;
    const all = { ':method': method, ':path': path, authorization, 'content-type': mediaTypes.json, ...headers };
    const stream = session.request(all, { endStream: false }).end(body);
    const [received] = await once(stream, 'response');
    const text = String(await readAll(stream));
    const isJson = received['content-type'] === mediaTypes.json;
    return { status: received[':status'], headers: received, body: isJson ? JSON.parse(text) : text };
  };
}

const ONE = `${CONFIG_MAPS}/target`;
const typed = (type: string, body: string | Buffer): Options => ({ body, headers: { 'content-type': type } });
const json = (value: unknown): Options => ({ body: JSON.stringify(value) });
const accepting = (accept: string): Options => ({ headers: { accept } });
const inBeta = ({ body, headers }: Options = {}): Options => ({
  body,
  headers: { ...headers, [CLUSTER_HEADER]: 'beta' },
});
const ownedBy = (...ownerReferences: unknown[]) => json(configMap('new', { ownerReferences }));

const mistakes: [method: string, path: string, options: Options, code: number, message: RegExp][] = [
  ['POST', CONFIG_MAPS, { body: '{"metadata":' }, 400, /body is not valid/],
  ['POST', CONFIG_MAPS, { body: '[]' }, 400, /must be an object/],
  ['POST', CONFIG_MAPS, { body: 'null' }, 400, /must be an object/],
  ['POST', CONFIG_MAPS, { body: '{"a":1,"a":2}' }, 400, /body is not valid/],
  ['POST', CONFIG_MAPS, { body: `{"a":${'['.repeat(50_000)}${']'.repeat(50_000)}}` }, 413, /maxDepth/],
  ['POST', CONFIG_MAPS, { body: Buffer.alloc(4 * 2 ** 20, ' ') }, 413, /maxBodyBytes/],
  ['POST', CONFIG_MAPS, {}, 400, /names no workspace/],
  ['POST', CONFIG_MAPS, json({ metadata: 7 }), 400, /names no workspace/],
  ['POST', CONFIG_MAPS, json({ metadata: { annotations: { 'kcp.io/cluster': 7 } } }), 400, /names no workspace/],
  ['POST', CONFIG_MAPS, json({ metadata: { annotations: { 'kcp.io/cluster': '*' } } }), 400, /id or path/],
  ['POST', CONFIG_MAPS, ownedBy(null, { kind: 'Pod', name: '../x' }), 400, /names no workspace/],
  ['POST', CONFIG_MAPS, ownedBy({ apiVersion: 'a/b/c', kind: 'K', name: 'n' }), 400, /no workspace has/],
  ['POST', CONFIG_MAPS, ownedBy({ apiVersion: '/..', kind: 'ConfigMap', name: 'target' }), 400, /no workspace has/],
  ['POST', CONFIG_MAPS, typed(mediaTypes.yaml, 'a: [b'), 400, /body is not valid/],
  ['POST', CONFIG_MAPS, typed(mediaTypes.protobuf, 'k8s\0\x12\x7fshort'), 400, /body is not valid/],
  ['POST', CONFIG_MAPS, typed(mediaTypes.protobuf, 'k8s\0\x12\x03\x0a\x7f\x00'), 400, /body is not valid/],
  ['POST', CONFIG_MAPS, typed('text/xml', '<a/>'), 415, /Send JSON, YAML or protobuf/],
  ['POST', CONFIG_MAPS, inBeta(typed(mediaTypes.jsonPatch, '[]')), 415, /accepted media types/],
  ['PUT', ONE, {}, 400, /./],
  ['PUT', ONE, json({ metadata: { uid: 7 } }), 400, /metadata.uid must be a string/],
  ['PATCH', ONE, json({}), 415, /Unsupported Media Type/],
  ['PATCH', ONE, typed(mediaTypes.jsonPatch, '{}'), 400, /must be an array/],
  ['PATCH', ONE, typed(mediaTypes.jsonPatch, '[1,null]'), 400, /./],
  ['PATCH', ONE, typed(mediaTypes.mergePatch, '{"metadata":7}'), 400, /metadata.*must be an object/],
  ['DELETE', ONE, json({ preconditions: 'never' }), 400, /preconditions.*must be an object/],
  ['DELETE', ONE, { body: '{' }, 400, /body is not valid/],
  ['GET', ONE, accepting('text/html'), 406, /Accept application\/json/],
  ['GET', CONFIG_MAPS, accepting('application/json;as=Nothing'), 406, /Accept application\/json/],
  ['DELETE', ONE, accepting('text/html'), 406, /Accept application\/json/],
  ['GET', '/openapi/v2', accepting('text/html'), 406, /./],
  ['GET', `${CONFIG_MAPS}?limit=many`, {}, 400, /whole number/],
  ['GET', `${CONFIG_MAPS}?labelSelector=a%20in`, {}, 400, /not valid/],
  ['GET', `${CONFIG_MAPS}?fieldSelector=colour=red`, {}, 400, /colour/],
  ['GET', `${CONFIG_MAPS}/%zz`, {}, 400, /broken percent escape/],
  ['GET', `${CONFIG_MAPS}/../secrets`, {}, 400, /cannot be a segment/],
  ['GET', `${CONFIG_MAPS}/a%2Fb`, {}, 400, /cannot be a segment/],
  ['GET', `${CONFIG_MAPS}/a%00`, {}, 400, /cannot be a segment/],
  ['GET', `${CONFIG_MAPS}/%F0%9F%8C%B1`, {}, 404, /not found/],
  ['GET', `${ONE}/nothing`, {}, 404, /./],
  ['GET', `${ONE}/status/more`, {}, 400, /further path/],
  ['GET', '/api/v1/nothings', {}, 404, /not served/],
  ['GET', '/api/v1/nothings/one', {}, 404, /not found/],
  ['GET', '/api/v9', {}, 404, /not served/],
  ['GET', '/apis/a%20b/%3F', {}, 404, /not served/],
  ['GET', '/apis//v1', {}, 400, /cannot be a segment/],
  ['GET', '/metrics/more', {}, 404, /not served/],
  ['GET', '/clusters/Not_An_Id/api', {}, 400, /id or path/],
  ['GET', '/clusters/stranger/api', {}, 403, /not a member/],
  ['GET', '/services/nothing/a/b', {}, 400, /the services are/],
  ['POST', '/apis', json({}), 405, /POST is not supported/],
  ['POST', ONE, json({}), 405, /POST is not supported/],
  ['PUT', CONFIG_MAPS, json({}), 405, /PUT is not supported/],
  ['OPTIONS', CONFIG_MAPS, {}, 405, /OPTIONS is not supported/],
  ['PROPFIND', ONE, {}, 405, /PROPFIND is not supported/],
];

export async function testBadRequests(t: Test, { gateway, beta }: Stage): Promise<void> {
  const { target } = await gateway.client('/');
  const stored = await beta.client.create(CONFIG_MAPS, configMap('target'));

  for (const [protocol, open] of Object.entries({ 'HTTP/1.1': overHttp1, 'HTTP/2': overHttp2 })) {
    await t.test(`a bad request over ${protocol} gets a Status`, async (t) => {
      const send = open(t, target);
      for (const [method, path, options, code, message] of mistakes) {
        const title = `${method} ${path} ${JSON.stringify(String(options.body ?? '').slice(0, 60))}`;
        refused(t, await send(method, path, options), code, message, title);
      }
      t.same(await beta.client.get(ONE), stored, 'and changes nothing');
    });

    await t.test(`over ${protocol}, only /livez and /readyz need no token`, async (t) => {
      for (const token of [undefined, 'wrong']) {
        const send = open(t, { ...target, token });
        for (const path of ['/', '/version', '/api', '/openapi/v3', '/%zz', '/clusters/beta/readyz', CONFIG_MAPS])
          refused(t, await send('GET', path), 401, /wildgate kubeconfig/, path);
        for (const path of ['/livez', '/readyz']) t.match(await send('GET', path), { status: 200, body: 'ok' }, path);
      }
    });
  }
}
