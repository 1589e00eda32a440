import t from 'tap';
import * as errors from '../../../lib/kube/errors.ts';
import { getRequest } from '../../../lib/kube/resource.ts';
import { readStatus, type StatusError } from '../../../lib/kube/status.ts';

const plants = { group: 'example.com', version: 'v1', resource: 'plants' };
const request = getRequest({ ...plants, namespace: 'bed', name: 'fern' });

await t.test('each refusal has its code and reason, and names its cause or fix', async (t) => {
  // biome-ignore format: a table
  const table: [StatusError, number, string, RegExp][] = [
    [errors.badPath('/x', 'why'), 400, 'BadRequest', /"\/x".*why/],
    [errors.badParameter('limit', 'x', 'why'), 400, 'BadRequest', /limit "x".*why/],
    [errors.badBody('why'), 400, 'BadRequest', /body.*why/],
    [errors.noContext(request), 400, 'BadRequest', /X-Kubernetes-Cluster.*annotation/],
    [errors.noContext({ ...request, verb: 'deletecollection' }), 400, 'BadRequest', /--workspace, or \/clusters/],
    [errors.unauthenticated('why'), 401, 'Unauthorized', /why.*wildgate kubeconfig/],
    [errors.forbidden('why'), 403, 'Forbidden', /why/],
    [errors.notAMember('alpha'), 403, 'Forbidden', /"alpha" is not a member/],
    [errors.notGranted(request, 'alpha'), 403, 'Forbidden', /alpha.*get on plants.example.com "fern" in namespace "bed"/],
    [errors.notFound(plants, 'fern'), 404, 'NotFound', /^plants.example.com "fern" not found$/],
    [errors.notServed('/x'), 404, 'NotFound', /could not find the requested resource/],
    [errors.noSuchVirtualWorkspace('why'), 404, 'NotFound', /why/],
    [errors.methodNotAllowed('PUT', '/x'), 405, 'MethodNotAllowed', /PUT/],
    [errors.notAcceptable('text/html'), 406, 'NotAcceptable', /application\/json/],
    [errors.ambiguousName(plants, 'fern', ['alpha', 'beta']), 409, 'Conflict', /alpha and beta.*\/clusters\/alpha/],
    [errors.replacedMeanwhile(plants, 'fern'), 409, 'Conflict', /retry/],
    [errors.expired('version', 'why'), 410, 'Expired', /List again/],
    [errors.tooLarge('It', 3, 'maxDepth'), 413, 'RequestEntityTooLarge', /3.*maxDepth/],
    [errors.unsupportedMediaType('a/b'), 415, 'UnsupportedMediaType', /JSON, YAML or protobuf/],
    [errors.invalid('spec.a', 'why'), 422, 'Invalid', /spec.a.*why/],
    [errors.tooMany('watches', 3, 'maxWatches'), 429, 'TooManyRequests', /3 watches.*maxWatches/],
    [errors.badHttp(431, 'why'), 431, 'RequestEntityTooLarge', /why/],
    [errors.internal('r1'), 500, 'InternalError', /r1/],
    [errors.unavailable('alpha', 'why'), 503, 'ServiceUnavailable', /alpha.*why/],
    [errors.sourceDown(errors.unavailable('alpha', 'why')), 503, 'ServiceUnavailable', /alpha.*--skip-unavailable/],
    [errors.outcomeUnknown('alpha', 'why'), 503, 'ServiceUnavailable', /may have been applied/],
  ];
  for (const [{ status }, code, reason, message] of table) {
    t.strictSame([status.kind, status.status, status.code, status.reason], ['Status', 'Failure', code, reason]);
    t.match(status.message, message);
    t.strictSame(readStatus(code, Buffer.from(JSON.stringify(status))).status.reason, reason);
  }
});

await t.test('only what is safe to repeat has Retry-After', async (t) => {
  t.equal(errors.unavailable('alpha', 'why').headers['retry-after'], '1');
  t.equal(errors.outcomeUnknown('alpha', 'why').headers['retry-after'], undefined);
});

await t.test('a message stays short whatever the client sent', async (t) => {
  const members = Array.from({ length: 1000 }, (_, index) => `m${index}`);
  t.ok(errors.badPath('x'.repeat(1e5), 'why').message.length < 400);
  t.match(errors.ambiguousName(plants, 'fern', members).message, /m9, and 990 more/);
});

await t.test("an upstream's error becomes a Status whatever its body", async (t) => {
  const table = [
    ['{"kind":"Status","message":"taken","reason":"AlreadyExists"}', 'taken', 'AlreadyExists'],
    ['no way\n', 'no way', 'Conflict'],
    ['null', 'null', 'Conflict'],
    ['', 'the upstream answered 409', 'Conflict'],
  ] as const;
  for (const [body, message, reason] of table)
    t.strictSame(readStatus(409, Buffer.from(body)).status, {
      kind: 'Status',
      apiVersion: 'v1',
      metadata: {},
      status: 'Failure',
      message,
      reason,
      details: undefined,
      code: 409,
    });
});
