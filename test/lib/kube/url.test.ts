import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { type Location, pathOf } from '../../../lib/kube/resource.ts';
import {
  formatFieldSelector,
  formatLabelSelector,
  isWritable,
  type LabelRequirement,
  matchesLabels,
  parseFieldSelector,
  parseLabelSelector,
} from '../../../lib/kube/selectors.ts';
import { isPathSegment } from '../../../lib/kube/url.ts';
import { type Address, formatAddress, parseAddress, parseUrl } from '../../../workspaces/virtual/address.ts';
import { attempt, linearSeconds, secondsFor, seeded } from './checks.ts';

function requestAt(method: string, url: string) {
  const { operation } = parseUrl(method, url);
  return operation.type === 'resource' ? operation.request : undefined;
}

const pieces = (...units: string[]) =>
  fc.array(fc.constantFrom(...units), { maxLength: 12 }).map((all) => all.join(''));

await t.test('an address is a virtual workspace and a view', async (t) => {
  const root = { type: 'root' } as const;
  // biome-ignore format: a table
  const table: [string, Address][] = [
    ['/', { endpoint: root }],
    ['//flat/', { endpoint: root, view: { type: 'flat' } }],
    ['/clusters/%2A', { endpoint: root, view: { type: 'wildcard' } }],
    ['/clusters/root%3Aorg', { endpoint: root, view: { type: 'member', workspace: 'root:org' } }],
    ['/services/apiexport/root:a/b.io', { endpoint: { type: 'apiexport', workspace: 'root:a', name: 'b.io' } }],
    ['/services/terminatingworkspaces/root:a:team', { endpoint: { type: 'terminating', workspace: 'root:a', name: 'team' } }],
  ];
  for (const [path, address] of table) t.strictSame(parseAddress(path), address, path);
  for (const path of [
    'flat',
    '/flat/api',
    '/clusters',
    '/clusters/A',
    '/services/x',
    '/services/initializingworkspaces/a',
  ]) {
    t.throws(() => parseAddress(path), { code: 400 }, path);
  }
});

await t.test('a method and a path give a verb and a location', async (t) => {
  // biome-ignore format: a table
  const table: [string, string, object][] = [
    ['GET', '/api/v1/pods?watch=false', { verb: 'list', group: '', resource: 'pods', namespace: undefined }],
    ['GET', '/api/v1/pods?watch', { verb: 'watch' }],
    ['GET', '/api/v1/watch/namespaces/a/pods', { verb: 'watch', namespace: 'a', resource: 'pods' }],
    ['GET', '/api/v1/namespaces/a', { verb: 'get', resource: 'namespaces', name: 'a', namespace: undefined }],
    ['PUT', '/api/v1/namespaces/a/finalize', { verb: 'update', name: 'a', subresource: 'finalize' }],
    ['PATCH', '/flat/apis/apps/v1/namespaces/a/deployments/b/scale', { verb: 'patch', group: 'apps', subresource: 'scale' }],
    ['POST', '/api/v1/namespaces/a/pods/b/eviction', { verb: 'create', name: 'b' }],
    ['DELETE', '/api/v1/nodes/', { verb: 'deletecollection' }],
    ['OPTIONS', '/api/v1/nodes/n/proxy/a%2Fb//', { verb: 'get', rest: '/a%2Fb//' }],
  ];
  for (const [method, url, expected] of table) t.has(requestAt(method, url), expected, `${method} ${url}`);
});

await t.test('other paths are discovery, documents, health or unknown', async (t) => {
  const table = {
    discovery: ['/api', '/apis', '/apis/apps', '/apis/apps/v1/', '/api/v1'],
    openapi: ['/openapi/v3', '/openapi/v3/api/v1', '/openapi/v3/apis/apps/v1?hash=1'],
    document: ['/version', '/openapi/v2'],
    health: ['/livez', '/clusters/a/readyz'],
    nonResource: ['/metrics', '/readyz/etcd', '/clusters/a/openid/v1/jwks'],
    unknown: ['/', '/clusters/a/clusters/b/metrics', '/debug/pprof', '/version/x', '/openapi/v3/apis'],
  };
  for (const [type, urls] of Object.entries(table)) {
    for (const url of urls) t.equal(parseUrl('GET', url).operation.type, type, url);
  }
});

await t.test('a path that could mean something else upstream is refused', async (t) => {
  const rests = ['..', '%2e%2e', 'a%2Fb', 'a%252F', '%', '%00', '/x', 'n/log/..', 'n/proxy/../x', 'n/proxy/a%2F..%2Fb'];
  for (const rest of rests) t.throws(() => parseUrl('GET', `/api/v1/nodes/${rest}`), { code: 400 }, rest);
  for (const [method, url] of [
    ['POST', '/api/v1/nodes/n'],
    ['PUT', '/api/v1/nodes'],
    ['POST', '/apis'],
  ] as const) {
    t.throws(() => parseUrl(method, url), { code: 405 }, `${method} ${url}`);
  }
});

await t.test('a watch of one object by path selects just that name', async (t) => {
  const selector = requestAt('GET', '/api/v1/watch/roles/cn=a,ou=b')?.query.get('fieldSelector') ?? '';
  t.strictSame(
    attempt(() => parseFieldSelector(selector)),
    [{ field: 'metadata.name', equal: true, value: 'cn=a,ou=b' }],
  );
});

await t.test('a printed address and location parse to themselves', async (t) => {
  const workspace = fc.constantFrom('a', 'root:org:a-b', 'flat');
  const type = fc.constantFrom('apiexport', 'initializing', 'terminating');
  const address = fc.record<Address>(
    {
      endpoint: fc.oneof(
        fc.constant({ type: 'root' }),
        fc.record({ type, workspace, name: fc.constantFrom('x', 'clusters') }),
      ),
      view: fc.oneof(
        fc.constantFrom({ type: 'flat' }, { type: 'wildcard' }),
        fc.record({ type: fc.constant('member'), workspace }),
      ),
    },
    { requiredKeys: ['endpoint'] },
  );
  const segment = fc
    .oneof(fc.string({ unit: 'binary' }), fc.string(), fc.constantFrom('status', 'watch', 'namespaces'))
    .filter(isPathSegment);
  const location = fc.record<Location>({
    group: fc.constantFrom('', 'a.io'),
    version: fc.constant('v1'),
    namespace: fc.option(segment, { nil: undefined }),
    resource: fc.constant('things'),
    name: segment,
    subresource: fc.option(segment, { nil: undefined }),
  });
  const property = fc.property(address, location, (address, location) => {
    const url = formatAddress(address) + pathOf(location);
    const request = requestAt('GET', url);
    const same = Object.entries(location).every(([key, value]) => request?.[key as keyof Location] === value);
    return same && JSON.stringify(parseUrl('GET', url).address) === JSON.stringify(address);
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('the shortcuts for plain paths give what decoding and encoding give', async (t) => {
  const tail = pieces('/', '/', 'a', 'proxy', 'namespaces', '.', ':', '-', '_', '*', '~', ' ');
  // An escape anywhere turns the shortcut off.
  const read = (root: string, rest: string) => attempt(() => parseUrl('GET', `${root}/v1/${rest}`).operation);
  const decoding = fc.property(tail, (rest) => isDeepStrictEqual(read('/api', rest), read('/%61pi', rest)));
  const encoding = fc.property(fc.oneof(tail, fc.string()), (resource) => {
    const escaped = encodeURIComponent(resource).replaceAll('%3A', ':');
    return pathOf({ group: '', version: 'v1', resource }) === `/api/v1/${escaped}`;
  });
  for (const property of [decoding, encoding])
    t.doesNotThrow(() => fc.assert(property, { ...seeded, numRuns: 10_000 }));
});

await t.test('any URL is refused, or printed so that a URL parser leaves it alone', async (t) => {
  const tail = pieces(
    '/',
    '/',
    '/a',
    '/namespaces',
    '/watch',
    '/proxy',
    '.',
    '%2e',
    '%2F',
    '%',
    '?',
    '#',
    '\\',
    'é',
    '\ud800',
  );
  const property = fc.property(fc.constantFrom('', '/api/v1', '/clusters/*/apis/a/v1'), tail, (head, rest) => {
    const request = attempt(() => requestAt('GET', head + rest));
    if (typeof request !== 'object') return true;
    const path = pathOf({ ...request, rest: undefined });
    return new URL(path, 'https://gateway.invalid').pathname === path;
  });
  t.doesNotThrow(() => fc.assert(property, { ...seeded, numRuns: 5000 }));
});

await t.test('label selectors match as in Kubernetes', async (t) => {
  const labels = { app: 'web', size: '3', empty: '' };
  const matching = [
    '',
    'app',
    '!x',
    'app==web, size>2',
    'x!=a',
    'app in (a, web)',
    'x notin (a)',
    'empty=',
    '!toString',
  ];
  const others = ['x', '! app', 'app!=web', 'size<3', 'app>1', 'x in (a)', 'app notin (web)', 'x=', 'app,x'];
  for (const text of [...matching, ...others]) {
    t.equal(matchesLabels(parseLabelSelector(text), labels), matching.includes(text), text);
  }
  for (const text of [',', 'a,', '=b', 'a=b=c', 'a in b', 'a in (b', 'a in (b c)', 'a b', '!a=b']) {
    t.throws(() => parseLabelSelector(text), { code: 400 }, text);
  }
});

await t.test('a requirement from an object is writable only if it cannot smuggle in another', async (t) => {
  const table: [LabelRequirement, boolean][] = [
    [{ key: 'a.io/b', operator: 'In', values: ['c', ''] }, true],
    [{ key: 'a', operator: 'DoesNotExist' }, true],
    [{ key: 'a', operator: 'In', values: [] }, false],
    [{ key: 'a,b', operator: 'Exists' }, false],
    [{ key: 'a', operator: 'NotIn', values: ['b),c in (d'] }, false],
  ];
  for (const [requirement, writable] of table) t.equal(isWritable(requirement), writable, JSON.stringify(requirement));
});

await t.test('any selector is refused, or survives printing and parsing', async (t) => {
  const survives = <Term>(parse: (text: string) => Term[], format: (terms: Term[]) => string) =>
    fc.property(pieces('a', 'a', 'b', '=', '!', ',', ' ', ' in ', ' notin ', '(', ')', '>', '\\'), (text) => {
      const terms = attempt(() => parse(text));
      return typeof terms === 'number' || JSON.stringify(parse(format(terms))) === JSON.stringify(terms);
    });
  t.doesNotThrow(() => fc.assert(survives(parseLabelSelector, formatLabelSelector), { ...seeded, numRuns: 10_000 }));
  t.doesNotThrow(() => fc.assert(survives(parseFieldSelector, formatFieldSelector), { ...seeded, numRuns: 10_000 }));
});

await t.test('a field selector carries any value', async (t) => {
  const term = fc.record({
    field: fc.constant('a.b'),
    equal: fc.boolean(),
    value: pieces('a', '=', '!', ',', '\\', '\n'),
  });
  const property = fc.property(
    fc.array(term),
    (terms) => JSON.stringify(parseFieldSelector(formatFieldSelector(terms))) === JSON.stringify(terms),
  );
  t.doesNotThrow(() => fc.assert(property, seeded));
  for (const text of ['a', '=b', 'a=b=c', 'a=\\x', 'a=b\\'])
    t.throws(() => parseFieldSelector(text), { code: 400 }, text);
});

await t.test('URLs and selectors far longer than any header are read quickly', async (t) => {
  for (const unit of ['a', ' ', '/', '/.', ',', '(', '\\', 'a=', 'a:', '-', '%41']) {
    const text = `a${unit.repeat(200_000)}!(`;
    const readers = [
      () => parseLabelSelector(text),
      () => parseLabelSelector(`a=${text.slice(1)}`),
      () => parseFieldSelector(text),
      () => parseUrl('GET', `/services/apiexport/a/${text}`),
      () => parseUrl('GET', `/api/v1/nodes/n/proxy/${text}`),
    ];
    t.ok(Math.max(...readers.map(secondsFor)) < linearSeconds, JSON.stringify(unit));
  }
});
