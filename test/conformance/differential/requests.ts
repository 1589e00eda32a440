/**
 * Generates requests, right and wrong. Each route fills in the placeholders: `@ns@` is a namespace, `@id@` a label value
 * that marks its objects, and `@rv@` and `@uid@` are those of the object when it was last written.
 */
import { stringify } from 'yaml';
import type { Random } from './random.ts';
import { type Resource, resources, rootOf } from './resources.ts';

export interface Generated {
  method: string;
  path: string;
  query: Record<string, string | undefined>;
  headers: Record<string, string | undefined>;
  body?: string;
  /** The object that `@rv@` and `@uid@` refer to. */
  subject?: string;
}

const JSON_TYPE = 'application/json';
const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const as = (kind: string, version = 'v1') => `${JSON_TYPE};as=${kind};v=${version};g=meta.k8s.io`;

const accepts = (metadata: string) => [
  JSON_TYPE,
  '*/*',
  `${JSON_TYPE}, */*`,
  `${as('Table')},${as('Table', 'v1beta1')},${JSON_TYPE}`,
  as('Table'),
  as('Table', 'v1beta1'),
  `${as(metadata)},${JSON_TYPE}`,
  as(metadata),
  `${as('Table', 'v9')},${JSON_TYPE}`,
  `${JSON_TYPE};q=0.5,${as('Table')}`,
  `${JSON_TYPE},${PROTOBUF}`,
  'text/html',
  `text/html,${JSON_TYPE}`,
];

const labelSelectors = ['tier=a', 'tier!=a', 'tier', '!tier', 'tier in (a, b)', 'tier notin (a)', 'tier==b,rank>1'];
const wrongLabelSelectors = ['tier in a', '=a', 'tier=a b', 'rank>x', 'a/b/c=d'];
const wrongBodies = ['{', '[]', 'null', '"text"', '{"metadata":7}', '{"kind":"Nothing","apiVersion":"v1"}', '{}', ''];

export function generate(random: Random): Generated {
  const target = new Target(random);
  const request = random.pick([get, get, get, list, list, list, create, create, update, patch, patch, remove, odd])(
    target,
  );
  if (random.chance(0.05)) request.query[random.pick(['timeout', 'unknown'])] = '30s';
  if (random.chance(0.02)) request.query.pretty = 'true';
  return request;
}

/** One object that may or may not exist. */
class Target {
  readonly random: Random;
  readonly resource: Resource;
  readonly name: string;
  readonly root: string;
  readonly collection: string;
  readonly path: string;

  constructor(random: Random) {
    this.random = random;
    this.resource = random.pick(resources);
    const { plural, isClusterScoped } = this.resource;
    const name = random.maybe(0.06, ['x--y', 'Not_Valid', 'with:colon', 'a.b']) ?? random.pick(['a', 'b', 'c']);
    this.name = isClusterScoped ? `@ns@-${name}` : name;
    this.root = rootOf(this.resource);
    const namespace = random.chance(0.02) ? '@ns@-missing' : '@ns@';
    this.collection = `${this.root}${isClusterScoped ? '' : `/namespaces/${namespace}`}/${plural}`;
    this.path = `${this.collection}/${this.name}`;
  }

  subresource(probability: number): string {
    return this.random.maybe(probability, this.resource.subresources) ?? '';
  }

  labels(): object {
    const { random } = this;
    return { twin: '@id@', tier: random.maybe(0.7, ['a', 'b']), rank: random.maybe(0.3, ['1', '2', '2', 'not valid']) };
  }

  object(metadata: object = {}): object {
    const { random, resource, name } = this;
    return {
      ...(random.chance(0.95) && { apiVersion: resource.apiVersion, kind: resource.kind }),
      metadata: {
        name,
        namespace: resource.isClusterScoped ? undefined : random.maybe(0.5, ['@ns@']),
        labels: this.labels(),
        annotations: random.maybe(0.3, [{ note: 'a' }, { 'example.com/b': '' }, {}]),
        ...metadata,
      },
      ...resource.content(random),
      unknownField: random.maybe(0.08, [1]),
    };
  }

  /** A write with the options that all writes share. */
  write(method: string, path: string, body: unknown, type = JSON_TYPE): Generated {
    const { random } = this;
    const isYaml = type.endsWith('yaml') && random.chance(0.7);
    const text = isYaml ? stringify(body, { defaultStringType: 'QUOTE_DOUBLE' }) : JSON.stringify(body);
    return {
      method,
      path,
      subject: this.path,
      query: {
        dryRun: random.maybe(0.15, ['All', 'All', 'All', 'All', 'Some']),
        fieldManager: random.maybe(type.includes('apply') ? 0.95 : 0.2, ['first', 'second']),
        fieldValidation: random.maybe(0.2, ['Strict', 'Warn', 'Ignore', 'Strict', 'Loose']),
      },
      headers: {
        'content-type': random.maybe(0.03, ['text/plain', `${type}; charset=utf-8`]) ?? type,
        accept: random.maybe(0.2, accepts('PartialObjectMetadata')),
      },
      // The server takes half a minute to refuse a Service without a name.
      body:
        random.maybe(this.resource.kind === 'Service' ? 0 : 0.03, wrongBodies) ??
        text?.replaceAll('"@int64@"', '9007199254740993'),
    };
  }
}

const within = (path: string, subresource: string) => (subresource ? `${path}/${subresource}` : path);

function get(target: Target): Generated {
  const { random } = target;
  return {
    method: 'GET',
    path: within(random.chance(0.05) ? '/api/v1/namespaces/@ns@' : target.path, target.subresource(0.2)),
    query: {
      includeObject: random.maybe(0.15, ['None', 'Object', 'Metadata', 'Everything']),
      resourceVersion: random.maybe(0.02, ['soon', '-1']),
    },
    headers: { accept: random.maybe(0.5, accepts('PartialObjectMetadata')) },
  };
}

function selectors({ random, resource, name }: Target, isAcross: boolean): Generated['query'] {
  const labels = random.maybe(0.03, wrongLabelSelectors) ?? random.maybe(0.3, labelSelectors);
  const fields = [`metadata.name=${name}`, `metadata.name!=${name}`, ...(resource.fields ?? [])];
  if (!resource.isClusterScoped) fields.push('metadata.namespace=@ns@', `metadata.namespace==@ns@,metadata.name=a`);
  return {
    // Other objects come and go meanwhile.
    labelSelector: isAcross ? ['twin=@id@', labels].filter(Boolean).join(',') : labels,
    fieldSelector: random.maybe(0.03, ['spec.nothing=1', 'metadata.name', 'a=b=c']) ?? random.maybe(0.25, fields),
  };
}

function list(target: Target): Generated {
  const { random, resource, root } = target;
  const isAcross = resource.isClusterScoped || random.chance(0.15);
  const isWatch = random.chance(0.02);
  const wrong = random.maybe(0.06, [
    { limit: 'many' },
    { limit: '-1' },
    { continue: 'damaged' },
    { resourceVersion: 'soon' },
    { resourceVersionMatch: 'Exact' },
    { resourceVersionMatch: 'Newest', resourceVersion: '1' },
    { sendInitialEvents: 'true' },
    { timeoutSeconds: 'long' },
  ]);
  return {
    method: 'GET',
    path: isAcross ? `${root}/${resource.plural}` : target.collection,
    query: {
      ...selectors(target, isAcross),
      limit: random.maybe(0.4, ['1', '1', '2', '500', '0']),
      includeObject: random.maybe(0.15, ['None', 'Object', 'Metadata', 'Everything']),
      ...(isWatch && { watch: random.pick(['true', '1']), timeoutSeconds: '1' }),
      ...wrong,
    },
    headers: { accept: random.maybe(0.5, accepts(isWatch ? 'PartialObjectMetadata' : 'PartialObjectMetadataList')) },
  };
}

function create(target: Target): Generated {
  const { random, name, resource } = target;
  if (resource.kind === 'Pod' && random.chance(0.1))
    return target.write('POST', `${target.path}/eviction`, {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name },
    });
  const metadata = random.maybe(0.05, [{ namespace: '@ns@-other' }, { resourceVersion: '1' }]);
  return target.write('POST', target.collection, target.object(metadata), bodyType(random));
}

const bodyType = (random: Random) => (random.chance(0.15) ? 'application/yaml' : JSON_TYPE);

const preconditions = [
  { resourceVersion: '@rv@' },
  { resourceVersion: '@rv@' },
  { resourceVersion: '@rv@', uid: '@uid@' },
  { resourceVersion: '1' },
  { uid: '00000000-0000-0000-0000-000000000000' },
];

function update(target: Target): Generated {
  const { random, name } = target;
  const subresource = target.subresource(0.3);
  const metadata = random.maybe(0.7, [...preconditions, { name: `${name}-other` }]);
  const body =
    subresource === 'scale'
      ? { apiVersion: 'autoscaling/v1', kind: 'Scale', metadata: { name, ...metadata }, spec: { replicas: 2 } }
      : target.object(metadata);
  return target.write('PUT', within(target.path, subresource), body, bodyType(random));
}

function patch(target: Target): Generated {
  const { random, resource } = target;
  const path = within(target.path, target.subresource(0.2));
  const type = random.pick(['json-patch+json', 'merge-patch+json', 'strategic-merge-patch+json', 'apply-patch+yaml']);
  const send = (body: unknown) => target.write('PATCH', path, body, `application/${type}`);
  if (type === 'apply-patch+yaml') {
    const request = send(target.object());
    return { ...request, query: { ...request.query, force: random.maybe(0.5, ['true', 'false']) } };
  }
  if (type !== 'json-patch+json') {
    const annotations = random.maybe(0.4, [{ note: 'b' }, { note: null }, null]);
    const metadata = { labels: target.labels(), annotations, ...random.maybe(0.2, preconditions) };
    return send({ metadata, ...(random.chance(0.5) && resource.content(random)) });
  }
  const operations = [
    { op: 'add', path: '/metadata/labels/tier', value: 'b' },
    { op: 'replace', path: '/metadata/labels/rank', value: '3' },
    { op: 'remove', path: '/metadata/labels/tier' },
    { op: 'add', path: '/metadata/annotations', value: { note: 'c' } },
    { op: 'copy', from: '/metadata/labels/tier', path: '/metadata/labels/copy' },
    { op: 'move', from: '/metadata/labels/rank', path: '/metadata/labels/moved' },
    { op: 'test', path: '/metadata/name', value: target.name },
    { op: 'test', path: '/metadata/resourceVersion', value: '@rv@' },
    { op: 'test', path: '/metadata/labels/tier', value: 'a' },
    { op: 'replace', path: '/spec/replicas', value: 4 },
    { op: 'invent', path: '/metadata' },
  ];
  return send([random.pick(operations), random.maybe(0.4, operations)].filter(Boolean));
}

function remove(target: Target): Generated {
  const { random, resource } = target;
  const options = random.maybe(0.5, [
    { preconditions: random.pick(preconditions) },
    { kind: 'DeleteOptions', apiVersion: 'v1', propagationPolicy: 'Background', gracePeriodSeconds: 0 },
    { dryRun: ['All'], propagationPolicy: 'Foreground' },
    { propagationPolicy: 'Sideways' },
  ]);
  if (resource.isClusterScoped || random.chance(0.85)) return target.write('DELETE', target.path, options);
  const request = target.write('DELETE', target.collection, undefined);
  return { ...request, query: { ...request.query, ...selectors(target, false) } };
}

/** Methods and paths that do not go together. */
function odd(target: Target): Generated {
  const { random, root, path, collection, resource } = target;
  if (random.chance(0.6)) return create(target);
  const [method, wrongPath] = random.pick([
    ['POST', path],
    ['PUT', collection],
    ['PATCH', collection],
    ['GET', `${path}/nothing`],
    ['GET', `${path}/status/more`],
    ['GET', `${path}/`],
    ['DELETE', `${path}/status`],
    ['GET', `${root}/namespaces/@ns@/nothings`],
    ['GET', `${root}/namespaces/@ns@/nothings/a`],
    ['GET', `/apis/nothing.example.com/v1/${resource.plural}`],
    ['GET', '/api/v1/namespaces/@ns@/nodes'],
    ['GET', '/api/v1/configmaps/a'],
  ] as const);
  return method === 'GET'
    ? { method, path: wrongPath, query: {}, headers: {} }
    : target.write(method, wrongPath, method === 'DELETE' ? undefined : target.object());
}
