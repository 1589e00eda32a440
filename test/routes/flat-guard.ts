/** What the flat view refuses to write, and the neighbouring writes that it must let through. */
import { randomUUID } from 'node:crypto';
import type { Test } from 'tap';
import { stringify } from 'yaml';
import { mediaTypes } from '../../lib/kube/body.ts';
import type { Answer, Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { collectionOf, createCrd, type Kind } from '../support/kinds.ts';
import { kubectlOn } from '../support/kubectl.ts';
import type { KubeObject } from '../support/objects.ts';
import { allow } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import { toProtobuf } from '../views/flat/protobuf-schema.ts';
import { widget, WIDGETS } from './objects.ts';
import { configMap, holds, referenceTo, refused, type Stage, within } from './stage.ts';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const NODES = '/api/v1/nodes';
const VOLUMES = '/api/v1/persistentvolumes';
const HOSTNAME = 'kubernetes.io/hostname';

const core = (namespace: string, resource: string) => `/api/v1/namespaces/${namespace}/${resource}`;
const containers = [{ name: 'main', image: 'none' }];
const base64 = (text: string) => Buffer.from(text).toString('base64');

type Encoding = keyof typeof mediaTypes;

function send(client: Client, method: string, path: string, body: object, type: Encoding = 'json'): Promise<Answer> {
  const query = type === 'apply' ? '?fieldManager=test&force=true' : '';
  const { apiVersion: _apiVersion, kind, ...fields } = body as { apiVersion?: string; kind?: string };
  const bytes = type === 'protobuf' ? toProtobuf(kind ?? '', fields) : type === 'yaml' ? stringify(body) : body;
  return client.request(method, path + query, { body: bytes, headers: { 'content-type': mediaTypes[type] } });
}

/** Sends `object` in every encoding of an update and every type of patch. Only its `field` is new. */
async function changeEveryWay(client: Client, path: string, object: Record<string, unknown>, field: string) {
  const answers: [Encoding, Answer][] = [];
  for (const type of ['json', 'yaml', 'protobuf'] as const)
    answers.push([type, await send(client, 'PUT', path, object, type)]);
  const change = { [field]: object[field] };
  const patches = {
    mergePatch: change,
    strategicPatch: change,
    jsonPatch: [{ op: 'add', path: `/${field}`, value: object[field] }],
    apply: object,
  };
  for (const [type, patch] of Object.entries(patches) as [Encoding, object][])
    answers.push([type, await send(client, 'PATCH', path, patch, type)]);
  return answers;
}

export async function testFlatGuard(t: Test, stage: Stage): Promise<void> {
  const flat = await stage.gateway.client('/flat');
  await t.test('ties to Nodes', (t) => nodeTies(t, stage, flat));
  await t.test('ties between volumes and claims', (t) => volumeTies(t, stage, flat));
  await t.test('owners', (t) => owners(t, stage, flat));
  await t.test("a cluster's facts", (t) => facts(t, stage, flat));
  await t.test("service accounts' tokens", (t) => tokens(t, stage, flat));
  await t.test("home's objects that are meant for a member", (t) => meantForMembers(t, stage, flat));
  await t.test('a create in a member that lacks the kind', (t) => missingKind(t, stage, flat));
}

/** The export has Widgets, and claims ConfigMaps. */
export async function testOwnersOnExport(t: Test, { gateway, endpoint, alpha, beta }: Stage): Promise<void> {
  await t.test("the flat view refuses another member's object as an owner", async (t) => {
    const flat = await gateway.client(`${endpoint}/flat`);
    const owner = await alpha.client.create(WIDGETS, widget('flat-owner'));
    const owned = configMap('flat-owned', { ownerReferences: [referenceTo(owner)] });
    const create = ({ id }: Workspace) => send(flat, 'POST', core(`${id}--default`, 'configmaps'), owned);
    refused(t, await create(beta), 422, /Widget "flat-owner", is in another workspace/);
    t.equal((await create(alpha)).status, 201);
  });
}

async function nodeTies(t: Test, { world: { home }, alpha }: Stage, flat: Client): Promise<void> {
  const node = (name: string, hostname = name) => ({ metadata: { name, labels: { [HOSTNAME]: hostname } } });
  for (const each of [node('of-home', 'host'), node('twin')]) await home.client.create(NODES, each);
  for (const each of [node('of-alpha'), node('twin')]) await alpha.client.create(NODES, each);

  const affinity = (term: object) => ({
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } },
  });
  const ties: ((name: string) => object)[] = [
    (nodeName) => ({ nodeName }),
    (name) => ({ nodeSelector: { [HOSTNAME]: name } }),
    (name) => affinity({ matchFields: [{ key: 'metadata.name', operator: 'In', values: [name] }] }),
    (name) => affinity({ matchExpressions: [{ key: HOSTNAME, operator: 'In', values: [name] }] }),
  ];
  const create = (namespace: string, spec: object, type?: Encoding) =>
    send(
      flat,
      'POST',
      core(namespace, 'pods'),
      { kind: 'Pod', metadata: { generateName: 'p-' }, spec: { containers, ...spec } },
      type,
    );
  for (const tie of ties) {
    for (const type of ['json', 'protobuf'] as const) {
      for (const name of ['of-home', 'twin'])
        refused(t, await create('alpha--default', tie(name), type), 422, /is in home, .* `wildgate each`/);
      refused(t, await create('alpha--default', tie('beta--n'), type), 422, /another workspace.* `wildgate each`/);
      refused(
        t,
        await create('default', tie('alpha--twin'), type),
        422,
        /is in workspace alpha, but this Pod is in home/,
      );
    }
    for (const [given, name] of Object.entries({ 'alpha--twin': 'twin', 'of-alpha': 'of-alpha', future: 'future' })) {
      const { body } = await create('alpha--default', tie(given));
      t.has(body.spec, tie(`alpha--${name}`));
      t.has((await alpha.client.get(core('default', `pods/${body.metadata.name}`))).spec, tie(name));
    }
    t.equal((await create('default', tie('twin'))).status, 201);
  }
  refused(t, await create('alpha--default', ties[1]!('host')), 422, /is in home/, 'a hostname that is no name');
  const avoiding = affinity({ matchExpressions: [{ key: HOSTNAME, operator: 'NotIn', values: ['twin', 'beta--n'] }] });
  t.equal((await create('alpha--default', avoiding)).status, 201, 'a Pod may keep away from any Node');

  const selected = async (selector: string) =>
    (await flat.get(`${NODES}?labelSelector=${encodeURIComponent(selector)}`)).items.map(
      ({ metadata }) => metadata.name,
    );
  t.same(await selected(`${HOSTNAME}=alpha--twin`), ['alpha--twin']);
  t.same(await selected(`${HOSTNAME} in (twin,alpha--of-alpha)`), ['twin', 'alpha--of-alpha']);
  t.same(await selected(`${HOSTNAME},${HOSTNAME}!=twin`), ['of-home', 'alpha--of-alpha', 'alpha--twin']);

  const { name } = (await create('alpha--default', {})).body.metadata;
  const pod = core('alpha--default', `pods/${name}`);
  const binding = (target: string) => ({ kind: 'Binding', metadata: { name }, target: { name: target } });
  for (const path of [`${pod}/binding`, core('alpha--default', 'bindings')])
    refused(t, await send(flat, 'POST', path, binding('twin'), 'protobuf'), 422, /^target\.name .* is in home/);
  const nominate = (nominatedNodeName: string) =>
    send(flat, 'PATCH', `${pod}/status`, { status: { nominatedNodeName } }, 'strategicPatch');
  refused(t, await nominate('twin'), 422, /^nominatedNodeName /);
  t.has((await nominate('alpha--twin')).body.status, { nominatedNodeName: 'alpha--twin' });
  t.equal((await send(flat, 'POST', `${pod}/binding`, binding('alpha--twin'))).status, 201);

  const template = (spec: object) => ({
    apiVersion: 'v1',
    kind: 'PodTemplate',
    metadata: { name: 'tied' },
    template: { spec: { containers, ...spec } },
  });
  const path = core('alpha--default', 'podtemplates/tied');
  await alpha.client.create(core('default', 'podtemplates'), template({ nodeName: 'twin', ...ties[3]!('of-alpha') }));
  const terms = '/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms';
  const replace = (value: string) => [{ op: 'replace', path: `${terms}/0/matchExpressions/0/values/0`, value }];
  refused(t, await send(flat, 'PATCH', path, replace('of-home'), 'jsonPatch'), 422, /is in home/, 'a lone value');
  t.has((await flat.patch(path, replace('alpha--twin'))).template, { spec: ties[3]!('alpha--twin') });
  for (const [type, answer] of await changeEveryWay(flat, path, template({ nodeName: 'of-home' }), 'template'))
    refused(t, answer, 422, /^nodeName .* is in home/, type);
  for (const [type, { status }] of await changeEveryWay(flat, path, template({ nodeName: 'twin' }), 'template'))
    t.equal(status, 200, `an unchanged value in ${type}`);
}

async function volumeTies(t: Test, { world: { home }, alpha }: Stage, flat: Client): Promise<void> {
  const [accessModes, size] = [['ReadWriteOnce'], { storage: '1Gi' }];
  const volume = (name: string, claimRef?: object) => ({
    metadata: { name },
    spec: { accessModes, capacity: size, hostPath: { path: '/data' }, claimRef },
  });
  const claim = (name: string, spec: object = {}, annotations = {}) => ({
    metadata: { name, annotations },
    spec: { accessModes, resources: { requests: size }, ...spec },
  });
  const claims = (namespace: string) => core(namespace, 'persistentvolumeclaims');
  for (const { client, id } of [home, alpha]) {
    await client.create(VOLUMES, volume(`of-${id}`));
    await client.create(claims('default'), claim(`of-${id}`));
  }
  const post = (path: string, body: object) => send(flat, 'POST', path, body);
  const selecting = (node: string) => ({ 'volume.kubernetes.io/selected-node': node });

  refused(
    t,
    await post(claims('alpha--default'), claim('c', { volumeName: 'of-home' })),
    422,
    /PersistentVolume "of-home" is in home/,
  );
  refused(
    t,
    await post(claims('default'), claim('c', { volumeName: 'alpha--of-alpha' })),
    422,
    /is in workspace alpha/,
  );
  refused(t, await post(claims('alpha--default'), claim('c', {}, selecting('twin'))), 422, /Node "twin" is in home/);
  refused(t, await post(claims('default'), claim('c', {}, selecting('alpha--twin'))), 422, /is in workspace alpha/);
  refused(
    t,
    await post(VOLUMES, volume('alpha--v', { namespace: 'default', name: 'of-home' })),
    422,
    /claim "default\/of-home" is in home/,
  );
  refused(
    t,
    await post(VOLUMES, volume('v', { namespace: 'alpha--default', name: 'of-alpha' })),
    422,
    /is in workspace alpha/,
  );

  await flat.create(VOLUMES, volume('alpha--v', { namespace: 'default', name: 'of-alpha' }));
  const spec = { volumeName: 'of-alpha', storageClassName: 'fast' };
  await flat.create(claims('alpha--default'), claim('c', spec, selecting('alpha--twin')));
  t.has(await alpha.client.get(`${claims('default')}/c`), { metadata: { annotations: selecting('twin') }, spec });
}

async function owners(t: Test, { world: { home }, alpha, beta }: Stage, flat: Client): Promise<void> {
  const [ofHome, ofAlpha, ofBeta] = (await Promise.all(
    [home, alpha, beta].map(({ client }) => client.create(core('default', 'configmaps'), configMap('owner'))),
  )) as [KubeObject, KubeObject, KubeObject];
  const [homeRole, alphaRole] = (await Promise.all(
    [home, alpha].map(({ client }) => client.get(`${RBAC}/clusterroles/view`)),
  )) as [KubeObject, KubeObject];
  const owned = (owner: object, name = `owned-${randomUUID()}`) => configMap(name, { ownerReferences: [owner] });
  const create = (namespace: string, owner: object) => send(flat, 'POST', core(namespace, 'configmaps'), owned(owner));
  const elsewhere = /is in another workspace, so the garbage collector of \w+ would delete this object/;

  for (const owner of [ofHome, ofBeta, homeRole])
    refused(t, await create('alpha--default', referenceTo(owner)), 422, elsewhere);
  refused(t, await create('default', referenceTo(ofAlpha)), 422, elsewhere);
  const role = { metadata: { name: 'owned', ownerReferences: [referenceTo(ofAlpha)] } };
  refused(t, await send(flat, 'POST', `${RBAC}/clusterroles`, role), 422, elsewhere);
  const near = [referenceTo(ofAlpha), referenceTo(alphaRole), { ...referenceTo(alphaRole), name: 'alpha--view' }];
  for (const owner of [...near, { ...referenceTo(ofAlpha), uid: randomUUID() }])
    t.equal((await create('alpha--default', owner)).status, 201);
  refused(
    t,
    await create('beta--default', referenceTo(ofAlpha)),
    422,
    elsewhere,
    "alpha's owner is known only for alpha",
  );

  await alpha.client.create(core('default', 'configmaps'), owned(referenceTo(ofBeta), 'stray'));
  const path = core('alpha--default', 'configmaps/stray');
  for (const [type, answer] of await changeEveryWay(flat, path, owned(referenceTo(ofHome), 'stray'), 'metadata'))
    refused(t, answer, 422, elsewhere, type);
  const append = [{ op: 'add', path: '/metadata/ownerReferences/-', value: referenceTo(ofHome) }];
  refused(t, await send(flat, 'PATCH', path, append, 'jsonPatch'), 422, elsewhere);
  t.equal((await send(flat, 'PUT', path, owned(referenceTo(ofBeta), 'stray'))).status, 200, 'an owner that it had');
}

async function facts(t: Test, { world: { home }, gateway, alpha, beta }: Stage, flat: Client): Promise<void> {
  const rootCa = (ca: string) => configMap('kube-root-ca.crt', {}, { 'ca.crt': ca });
  const [own, other] = [alpha.cluster!.ca, beta.cluster!.ca];
  const maps = core('alpha--default', 'configmaps');
  const path = `${maps}/kube-root-ca.crt`;
  const aboutRootCa = /holds the root CA of workspace alpha, .* `wildgate each`/;
  for (const ca of [other, own + other, 'text'])
    refused(t, await send(flat, 'POST', maps, rootCa(ca)), 403, aboutRootCa);
  refused(t, await send(flat, 'POST', core('default', 'configmaps'), rootCa(own)), 403, /of workspace home/);
  await flat.create(core('default', 'configmaps'), rootCa(home.cluster!.ca));
  await flat.create(maps, rootCa(own));
  refused(
    t,
    await send(flat, 'POST', core('alpha--none', 'configmaps'), rootCa(own)),
    404,
    'namespaces "alpha--none" not found',
  );

  await alpha.client.patch(core('default', 'configmaps/kube-root-ca.crt'), { data: { 'ca.crt': 'rotated' } });
  for (const [type, answer] of await changeEveryWay(flat, path, rootCa(other), 'data'))
    refused(t, answer, 403, aboutRootCa, type);
  for (const [type, { status }] of await changeEveryWay(flat, path, rootCa('rotated'), 'data'))
    t.equal(status, 200, type);
  t.has(await flat.patch(path, { metadata: { labels: { a: 'b' } } }), { data: { 'ca.crt': 'rotated' } });

  const rule = { apiGroups: [''], resources: ['configmaps'], verbs: ['patch'] };
  await allow(alpha, 'labeller', { kind: 'User', name: 'labeller' }, [rule]);
  const labeller = await gateway.client('/flat', { as: 'labeller' });
  await eventually(() => labeller.patch(path, { metadata: { labels: { a: 'c' } } }));
  const overwrite = await send(labeller, 'PATCH', path, { data: { 'ca.crt': other } }, 'mergePatch');
  refused(t, overwrite, 403, aboutRootCa, 'a caller that may patch and not get');
  await flat.delete(path);

  const authentication = core('alpha--kube-system', 'configmaps/extension-apiserver-authentication');
  refused(
    t,
    await send(flat, 'PATCH', authentication, { data: { 'client-ca-file': other } }, 'mergePatch'),
    403,
    /authenticate/,
  );
  await flat.replace(authentication, await flat.get(authentication));

  const info = (ca: string) =>
    configMap('cluster-info', {}, { kubeconfig: `certificate-authority-data: ${base64(ca)}` });
  refused(
    t,
    await send(flat, 'POST', core('alpha--kube-public', 'configmaps'), info(other)),
    403,
    /the address and the CA/,
  );
  await flat.create(core('alpha--kube-public', 'configmaps'), info(own));
  await flat.create(maps, info(other));

  const endpoints = { metadata: { name: 'kubernetes' }, subsets: [{ addresses: [{ ip: '10.0.0.1' }] }] };
  refused(t, await send(flat, 'POST', core('alpha--default', 'endpoints'), endpoints), 403, /API server's address/);
}

async function tokens(t: Test, { alpha, beta }: Stage, flat: Client): Promise<void> {
  const secret = (data?: object) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'token', annotations: { 'kubernetes.io/service-account.name': 'default' } },
    type: 'kubernetes.io/service-account-token',
    data,
  });
  const secrets = core('alpha--default', 'secrets');
  const path = `${secrets}/token`;
  const aboutToken = /holds a service account's token of workspace alpha/;
  refused(t, await send(flat, 'POST', secrets, secret({ token: base64('foreign') })), 403, aboutToken);
  await flat.create(secrets, secret());
  await alpha.client.patch(core('default', 'secrets/token'), { stringData: { token: 'own' } });

  for (const [type, answer] of await changeEveryWay(flat, path, secret({ token: base64('foreign') }), 'data'))
    refused(t, answer, 403, aboutToken, type);
  for (const stringData of [{ 'ca.crt': beta.cluster!.ca }, { namespace: 'alpha--default' }])
    refused(t, await send(flat, 'PATCH', path, { stringData }, 'mergePatch'), 403, aboutToken);
  await flat.replace(path, await flat.patch(path, { stringData: { namespace: 'default', note: 'x' } }));
  await flat.patch(path, { data: { token: null } });

  await flat.create(secrets, { metadata: { name: 'opaque' }, stringData: { token: 'a' } });
  await flat.patch(`${secrets}/opaque`, { stringData: { token: 'b' } });
  await flat.create(core('default', 'secrets'), secret({ token: base64("by home's controller") }));
  const overwrite = await send(flat, 'PUT', core('default', 'secrets/token'), secret({ token: base64('own') }));
  refused(t, overwrite, 403, /of workspace home/);
}

async function meantForMembers(t: Test, { world: { home } }: Stage, flat: Client): Promise<void> {
  const inAlpha = /is in workspace alpha, but this \w+ is in home, .*\/clusters\/alpha.* `wildgate each`/;
  const local = { kind: 'ServiceAccount', name: 'operator', namespace: 'default' };
  const binding = (kind: string, ...subjects: object[]) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind,
    metadata: { name: 'meant' },
    subjects,
    roleRef: { kind: 'ClusterRole', name: 'view' },
  });
  const tenants = [
    { ...local, namespace: 'alpha--shop' },
    { kind: 'User', name: 'system:serviceaccount:alpha--shop:operator' },
    { kind: 'Group', name: 'system:serviceaccounts:alpha--shop' },
  ];
  const collections = {
    ClusterRoleBinding: `${RBAC}/clusterrolebindings`,
    RoleBinding: `${RBAC}/namespaces/default/rolebindings`,
  };
  for (const [kind, collection] of Object.entries(collections)) {
    for (const tenant of tenants) refused(t, await send(flat, 'POST', collection, binding(kind, tenant)), 422, inAlpha);
    await flat.create(collection, binding(kind, local, { ...local, namespace: 'no--member' }));
    const path = `${collection}/meant`;
    for (const [type, answer] of await changeEveryWay(flat, path, binding(kind, local, tenants[0]!), 'subjects'))
      refused(t, answer, 422, inAlpha, `mixed subjects in ${type}`);
    const copying = [
      { op: 'add', path: '/metadata/labels', value: { to: 'alpha--shop' } },
      { op: 'copy', from: '/metadata/labels/to', path: '/subjects/0/namespace' },
    ];
    refused(t, await send(flat, 'PATCH', path, copying, 'jsonPatch'), 422, inAlpha);
    await home.client.patch(path, { subjects: tenants });
    await flat.replace(path, await flat.get(path));
    await flat.delete(path);
  }

  const service = { namespace: 'alpha--shop', name: 'hook' };
  const admission = '/apis/admissionregistration.k8s.io/v1';
  const others: [string, object][] = [
    [`${admission}/validatingwebhookconfigurations`, { webhooks: [{ clientConfig: { service } }] }],
    [
      `${admission}/mutatingwebhookconfigurations`,
      { webhooks: [{ clientConfig: { url: 'https://hook.alpha--shop.svc/x' } }] },
    ],
    [`${admission}/validatingadmissionpolicybindings`, { spec: { paramRef: service } }],
    ['/apis/apiregistration.k8s.io/v1/apiservices', { spec: { service } }],
    [
      '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
      { spec: { conversion: { webhook: { clientConfig: { service } } } } },
    ],
    ['/apis/storage.k8s.io/v1/volumeattachments', { spec: { nodeName: 'alpha--twin' } }],
    [
      '/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas',
      { spec: { rules: [{ subjects: [{ serviceAccount: service }] }] } },
    ],
  ];
  for (const [path, object] of others)
    refused(t, await send(flat, 'POST', path, { metadata: { name: 'meant' }, ...object }), 422, inAlpha, path);
}

async function missingKind(t: Test, { world, gateway, wildcard, alpha, beta }: Stage, flat: Client): Promise<void> {
  const sprockets: Kind = { group: 'lacking.wildgate.dev', kind: 'Sprocket', scope: 'Namespaced' };
  await createCrd(alpha, sprockets);
  const body = { apiVersion: `${sprockets.group}/v1`, kind: sprockets.kind, metadata: { name: 's' } };
  const message =
    'Workspace beta does not serve the kind "Sprocket", sprockets.lacking.wildgate.dev in version v1. ' +
    'Install its CRD there, or bind the export that has it.';
  const path = collectionOf(sprockets, 'default');
  const answers = {
    flat: await flat.request('POST', collectionOf(sprockets, 'beta--default'), { body }),
    apply: await send(flat, 'PATCH', `${collectionOf(sprockets, 'beta--default')}/s`, body, 'apply'),
    wildcard: await wildcard.request('POST', path, { body, ...within(beta) }),
    member: await wildcard.at('/clusters/beta').request('POST', path, { body }),
  };
  for (const [view, answer] of Object.entries(answers)) {
    refused(t, answer, 404, message, view);
    t.equal(answer.body.reason, 'NotFound');
  }
  const kubectl = await kubectlOn(t, world, await gateway.kubeconfig('/flat'));
  await t.rejects(kubectl('create -n beta--default -f -', body), {
    stderr: /\(NotFound\).*Workspace beta does not serve/,
  });
  t.notOk(await holds(alpha, `${path}/s`));
}
