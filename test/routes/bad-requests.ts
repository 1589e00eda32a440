/** Whatever a client gets wrong, it is told so in a Status, over HTTP/1.1 and HTTP/2 alike. */
import { once } from 'node:events';
import { connect } from 'node:http2';
import type { Test } from 'tap';
import { mediaTypes } from '../../lib/kube/body.ts';
import { readAll } from '../../upstream/message.ts';
import { type Answer, Client, type Target } from '../support/client.ts';
import {
  badBody,
  badPath,
  type Expected,
  NO_TOKEN,
  notAMember,
  notServed,
  overLimit,
  UNKNOWN_TOKEN,
  WAYS_TO_CHOOSE,
} from '../support/messages.ts';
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

const NO_WORKSPACE = `This create of configmaps names no workspace. Give one with ${WAYS_TO_CHOOSE}.`;
const noOwner = (kind: string, name: string) =>
  `This create of configmaps would follow "${kind}" "${name}", which no workspace has. Name a workspace with ${WAYS_TO_CHOOSE}.`;
const unacceptable = (accept: string) => `None of "${accept}" can be served. Accept application/json.`;
const unsupported = (method: string, path: string) => `${method} is not supported on "${path}".`;
const badSegment = (path: string, segment: string) => badPath(path, `${JSON.stringify(segment)} cannot be a segment`);

const mistakes: [method: string, path: string, options: Options, code: number, message: Expected][] = [
  ['POST', CONFIG_MAPS, { body: '{"metadata":' }, 400, /body is not valid/],
  ['POST', CONFIG_MAPS, { body: '[]' }, 400, badBody('it must be an object')],
  ['POST', CONFIG_MAPS, { body: 'null' }, 400, badBody('it must be an object')],
  ['POST', CONFIG_MAPS, { body: '{"a":1,"a":2}' }, 400, badBody('the key "a" is given twice')],
  [
    'POST',
    CONFIG_MAPS,
    { body: `{"a":${'['.repeat(50_000)}${']'.repeat(50_000)}}` },
    413,
    overLimit("The body's nesting", 200, 'maxDepth'),
  ],
  [
    'POST',
    CONFIG_MAPS,
    { body: Buffer.alloc(4 * 2 ** 20, ' ') },
    413,
    overLimit("The body's size in bytes", 3 * 2 ** 20, 'maxBodyBytes'),
  ],
  ['POST', CONFIG_MAPS, {}, 400, NO_WORKSPACE],
  ['POST', CONFIG_MAPS, json({ metadata: 7 }), 400, NO_WORKSPACE],
  ['POST', CONFIG_MAPS, json({ metadata: { annotations: { 'kcp.io/cluster': 7 } } }), 400, NO_WORKSPACE],
  [
    'POST',
    CONFIG_MAPS,
    json({ metadata: { annotations: { 'kcp.io/cluster': '*' } } }),
    400,
    'The kcp.io/cluster annotation "*" is not valid: it must be a workspace\'s id or path.',
  ],
  ['POST', CONFIG_MAPS, ownedBy(null, { kind: 'Pod', name: '../x' }), 400, NO_WORKSPACE],
  ['POST', CONFIG_MAPS, ownedBy({ apiVersion: 'a/b/c', kind: 'K', name: 'n' }), 400, noOwner('K', 'n')],
  [
    'POST',
    CONFIG_MAPS,
    ownedBy({ apiVersion: '/..', kind: 'ConfigMap', name: 'target' }),
    400,
    noOwner('ConfigMap', 'target'),
  ],
  ['POST', CONFIG_MAPS, typed(mediaTypes.yaml, 'a: [b'), 400, /body is not valid/],
  ['POST', CONFIG_MAPS, typed(mediaTypes.protobuf, 'k8s\0\x12\x7fshort'), 400, /body is not valid/],
  ['POST', CONFIG_MAPS, typed(mediaTypes.protobuf, 'k8s\0\x12\x03\x0a\x7f\x00'), 400, /body is not valid/],
  [
    'POST',
    CONFIG_MAPS,
    typed('text/xml', '<a/>'),
    415,
    'A body of type "text/xml" is not supported. Send JSON, YAML or protobuf.',
  ],
  ['POST', CONFIG_MAPS, inBeta(typed(mediaTypes.jsonPatch, '[]')), 415, /accepted media types/],
  ['PUT', ONE, {}, 400, /./],
  ['PUT', ONE, json({ metadata: { uid: 7 } }), 400, badBody('its metadata.uid must be a string')],
  ['PATCH', ONE, json({}), 415, /Unsupported Media Type/],
  ['PATCH', ONE, typed(mediaTypes.jsonPatch, '{}'), 400, badBody('a JSON patch must be an array')],
  ['PATCH', ONE, typed(mediaTypes.jsonPatch, '[1,null]'), 400, /./],
  ['PATCH', ONE, typed(mediaTypes.mergePatch, '{"metadata":7}'), 400, badBody('its metadata must be an object')],
  ['DELETE', ONE, json({ preconditions: 'never' }), 400, badBody('its preconditions must be an object')],
  ['DELETE', ONE, { body: '{' }, 400, /body is not valid/],
  ['GET', ONE, accepting('text/html'), 406, unacceptable('text/html')],
  ['GET', CONFIG_MAPS, accepting('application/json;as=Nothing'), 406, unacceptable('application/json;as=Nothing')],
  ['DELETE', ONE, accepting('text/html'), 406, unacceptable('text/html')],
  ['GET', '/openapi/v2', accepting('text/html'), 406, /./],
  ['GET', `${CONFIG_MAPS}?limit=many`, {}, 400, 'limit "many" is not valid: it must be a whole number.'],
  [
    'GET',
    `${CONFIG_MAPS}?labelSelector=a%20in`,
    {},
    400,
    'labelSelector "a in" is not valid: expected terms such as a=b, a!=b, a, !a or a in (b,c).',
  ],
  ['GET', `${CONFIG_MAPS}?fieldSelector=colour=red`, {}, 400, /colour/],
  ['GET', `${CONFIG_MAPS}/%zz`, {}, 400, badPath(`${CONFIG_MAPS}/%zz`, 'it has a broken percent escape')],
  ['GET', `${CONFIG_MAPS}/../secrets`, {}, 400, badSegment(`${CONFIG_MAPS}/../secrets`, '..')],
  ['GET', `${CONFIG_MAPS}/a%2Fb`, {}, 400, badSegment(`${CONFIG_MAPS}/a%2Fb`, 'a/b')],
  ['GET', `${CONFIG_MAPS}/a%00`, {}, 400, badSegment(`${CONFIG_MAPS}/a%00`, 'a\0')],
  ['GET', `${CONFIG_MAPS}/%F0%9F%8C%B1`, {}, 404, 'configmaps "🌱" not found'],
  ['GET', `${ONE}/nothing`, {}, 404, /./],
  ['GET', `${ONE}/status/more`, {}, 404, 'the server could not find the requested resource'],
  ['GET', '/api/v1/nothings', {}, 404, notServed('/api/v1/nothings')],
  ['GET', '/api/v1/nothings/one', {}, 404, 'nothings "one" not found'],
  ['GET', '/api/v9', {}, 404, notServed('v9')],
  ['GET', '/apis/a%20b/%3F', {}, 404, notServed('a b/?')],
  ['GET', '/apis//v1', {}, 400, badSegment('/apis//v1', '')],
  ['GET', '/metrics/more', {}, 404, notServed('/metrics/more')],
  [
    'GET',
    '/clusters/Not_An_Id/api',
    {},
    400,
    badPath('/clusters/Not_An_Id/api', "/clusters/ needs a workspace's id or path, or *"),
  ],
  ['GET', '/clusters/stranger/api', {}, 403, notAMember('stranger')],
  [
    'GET',
    '/services/nothing/a/b',
    {},
    400,
    badPath(
      '/services/nothing/a/b',
      'the services are apiexport, initializingworkspaces, terminatingworkspaces, subtree, apiresourceschema, replication, migratingworkspaces',
    ),
  ],
  ['POST', '/apis', json({}), 405, unsupported('POST', '/apis')],
  ['POST', ONE, json({}), 405, unsupported('POST', ONE)],
  ['PUT', CONFIG_MAPS, json({}), 405, unsupported('PUT', CONFIG_MAPS)],
  ['OPTIONS', CONFIG_MAPS, {}, 405, unsupported('OPTIONS', CONFIG_MAPS)],
  ['PROPFIND', ONE, {}, 405, unsupported('PROPFIND', ONE)],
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
          refused(t, await send('GET', path), 401, token ? UNKNOWN_TOKEN : NO_TOKEN, path);
        for (const path of ['/livez', '/readyz'])
          t.hasStrict(await send('GET', path), { status: 200, body: 'ok' }, path);
      }
    });
  }
}
