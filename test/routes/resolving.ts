/** The rules that find the workspace of a wildcard request. The stage must grant ConfigMaps and Events. */
import type { Test } from 'tap';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { notAMember } from '../support/messages.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Workspace } from '../support/workspace.ts';
import {
  CLUSTER,
  CLUSTER_HEADER,
  CONFIG_MAPS,
  configMap,
  holds,
  referenceTo,
  refused,
  type Stage,
  within,
} from './stage.ts';
import { type Change, changes, creates } from './writes.ts';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';
const TWIN = `${CONFIG_MAPS}/twin`;
const UNKNOWN_UID = '00000000-0000-4000-8000-000000000000';

export async function testResolving(t: Test, stage: Stage): Promise<void> {
  const { world, gateway, endpoint, wildcard, alpha, beta } = stage;
  const scoped = await gateway.client(`${endpoint}/clusters/*`, { workspaces: [beta.path] });
  const scopedToBoth = await gateway.client(`${endpoint}/clusters/*`, { workspaces: [alpha.id, beta.id] });
  const createIn = (workspace: Workspace, name: string) =>
    wildcard.create(CONFIG_MAPS, configMap(name), within(workspace));
  const inBoth = (name: string) => Promise.all([createIn(alpha, name), createIn(beta, name)]);
  const valuesOf = (name: string) =>
    Promise.all(
      [alpha, beta].map(async ({ client }) => {
        const { body } = await client.request<{ data?: { value: string } }>('GET', `${CONFIG_MAPS}/${name}`);
        return body.data?.value;
      }),
    );
  const [alphaOwner, betaOwner] = await inBoth('owner');
  const [, betaTwin] = await inBoth('twin');
  const ownedBy = (owner: KubeObject) => ({ ownerReferences: [referenceTo(owner)] });
  // Where a garbage collector runs, an object that also has a living owner stays.
  const alphaFirst = { ownerReferences: [referenceTo(alphaOwner), referenceTo(await createIn(beta, 'keeper'))] };
  const towardsAlpha = { annotations: { [CLUSTER]: alpha.id }, ...alphaFirst };

  /** Each means beta, while every later rule that can be present means alpha. */
  const rules: Record<string, { client?: Client } & Partial<Change>> = {
    'the header, by id': { ...within(beta), metadata: towardsAlpha },
    'the header, by path': { client: scopedToBoth, ...within({ id: beta.path }), metadata: towardsAlpha },
    "the token's scope": { client: scoped, metadata: towardsAlpha },
    'the annotation, by id': { metadata: { ...alphaFirst, annotations: { [CLUSTER]: beta.id } } },
    'the annotation, by path': { metadata: { annotations: { [CLUSTER]: beta.path } } },
    'its owner': { metadata: ownedBy(betaOwner) },
    'its one owner that still exists': {
      metadata: { ownerReferences: [{ ...referenceTo(betaOwner), uid: UNKNOWN_UID }, referenceTo(betaOwner)] },
    },
  };

  let count = 0;
  async function landsInBeta(t: Test, sends: typeof changes, { client = wildcard, ...given }: (typeof rules)[string]) {
    for (const [title, send] of sends) {
      const value = `value-${++count}`;
      const name = given.name ?? value;
      const { status, headers, body } = await send(client, { ...given, name, value });
      t.same(
        [status < 300 || body.message, headers[CLUSTER_HEADER], body.metadata?.annotations?.[CLUSTER]],
        [true, beta.id, beta.id],
        `${title} reports its workspace`,
      );
      t.same(await valuesOf(name), [undefined, value], `${title} lands there alone`);
    }
  }

  for (const [title, rule] of Object.entries(rules)) {
    await t.test(`a write follows ${title}`, async (t) => {
      await landsInBeta(t, creates, rule);
      await landsInBeta(t, changes, { ...rule, name: 'twin' });
    });
  }

  await t.test('a change follows its UID before its owner', (t) =>
    landsInBeta(t, changes, { name: 'twin', metadata: { uid: betaTwin.metadata.uid, ...alphaFirst } }),
  );

  await t.test('a request with no other clue goes to the only member that has the name', async (t) => {
    await createIn(beta, 'single');
    await landsInBeta(t, changes, { name: 'single' });
    for (const method of ['GET', 'DELETE']) {
      const answer = await wildcard.request(method, `${CONFIG_MAPS}/single`);
      t.hasStrict(answer, { status: 200, headers: { [CLUSTER_HEADER]: beta.id } }, method);
    }
    refused(t, await wildcard.request('GET', `${CONFIG_MAPS}/single`), 404, 'configmaps "single" not found');
  });

  await t.test('a JSON patch can name its workspace by testing the annotation', async (t) => {
    const test = { op: 'test', path: '/metadata/annotations/kcp.io~1cluster', value: beta.id };
    await wildcard.patch(TWIN, [test, { op: 'add', path: '/data', value: { value: 'tested' } }]);
    t.same(await valuesOf('twin'), [undefined, 'tested']);
  });

  for (const [title, client, options] of [
    ['the header', wildcard, within(beta)],
    ["the token's scope", scoped, {}],
  ] as const) {
    await t.test(`${title} narrows reads, watches, discovery and deletes`, async (t) => {
      await inBoth('doomed');
      const named = `${CONFIG_MAPS}?fieldSelector=metadata.name=doomed`;
      const watch = await client.watch(named, options);
      t.teardown(() => watch.close());
      t.equal((await client.get(TWIN, options)).metadata.uid, betaTwin.metadata.uid);
      const list = await eventually(async () => (await client.get(named, options)).items.at(-1));
      t.equal(list.metadata.annotations?.[CLUSTER], beta.id);
      for (const path of [named, '/api/v1', '/apis', '/openapi/v3', '/openapi/v3/api/v1'])
        t.equal((await client.request('GET', path, options)).headers[CLUSTER_HEADER], beta.id, path);

      await client.delete(named, options);
      await watch.next(({ type }) => type === 'DELETED');
      t.same(new Set(watch.events.map(({ object }) => object.metadata.annotations?.[CLUSTER])), new Set([beta.id]));
      await createIn(beta, 'doomed');
      await client.delete(`${CONFIG_MAPS}/doomed`, options);
      t.same(await Promise.all([alpha, beta].map((each) => holds(each, `${CONFIG_MAPS}/doomed`))), [true, false]);
      await alpha.client.delete(`${CONFIG_MAPS}/doomed`);
    });
  }

  await t.test('a delete follows the UID in its preconditions', async (t) => {
    const [, { metadata }] = await inBoth('chosen');
    await wildcard.delete(`${CONFIG_MAPS}/chosen`, { body: { preconditions: { uid: metadata.uid } } });
    t.same(await Promise.all([alpha, beta].map((each) => holds(each, `${CONFIG_MAPS}/chosen`))), [true, false]);
  });

  await t.test('Leases, their Events and reviews go home', async (t) => {
    const { home } = world;
    const metadata = { name: 'leader' };
    const lease = await wildcard.create(LEASES, { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata });
    await wildcard.replace(`${LEASES}/leader`, { ...lease, spec: { holderIdentity: 'me' } });
    t.equal((await home.client.get(`${LEASES}/leader`)).spec?.holderIdentity, 'me', 'also as it was read');
    const review = { spec: { user: 'nobody', resourceAttributes: { verb: 'get', resource: 'secrets' } } };
    const event = { metadata: { name: 'elected' }, involvedObject: { ...referenceTo(lease), namespace: 'default' } };
    for (const [method, path, body] of [
      ['GET', `${LEASES}/leader`],
      ['POST', '/api/v1/namespaces/default/events', event],
      ['POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', review],
      ['POST', '/apis/authentication.k8s.io/v1/tokenreviews', { spec: { token: 'none' } }],
      ['DELETE', `${LEASES}/leader`],
    ] as const) {
      const { status, headers } = await wildcard.request(method, path, { body });
      t.same([status < 300, headers[CLUSTER_HEADER]], [true, home.id], `${method} ${path}`);
    }
  });

  await t.test('an Event of either group follows its subject', async (t) => {
    const subject = { ...referenceTo(betaOwner), namespace: 'default' };
    const series = { eventTime: '2030-01-01T00:00:00.000000Z', type: 'Normal', action: 'Test', reason: 'Test' };
    const reporter = { reportingController: 'wildgate.dev/test', reportingInstance: 'test' };
    for (const [prefix, name, fields] of [
      ['/api/v1', 'core', { involvedObject: subject }],
      ['/apis/events.k8s.io/v1', 'grouped', { regarding: subject, ...series, ...reporter }],
    ] as const) {
      await wildcard.create(`${prefix}/namespaces/default/events`, { metadata: { name }, ...fields });
      t.ok(await holds(beta, `/api/v1/namespaces/default/events/${name}`), name);
    }
  });

  await t.test('it never guesses', async (t) => {
    const before = await valuesOf('twin');
    const choices = /X-Kubernetes-Cluster header.*--workspace.*kcp\.io\/cluster annotation.*\/clusters\//;
    const both = new RegExp(`^configmaps "twin" exists in (?=.*${alpha.path})(?=.*${beta.path}).*${choices.source}`);
    const change = { name: 'twin', value: 'guessed' };
    for (const [title, send] of changes) refused(t, await send(wildcard, change), 409, both, title);
    for (const method of ['GET', 'DELETE']) refused(t, await wildcard.request(method, TWIN), 409, both, method);
    for (const [title, send] of creates)
      refused(t, await send(wildcard, { ...change, name: 'homeless' }), 400, choices, title);
    const orphan = { ownerReferences: [{ ...referenceTo(betaOwner), uid: UNKNOWN_UID }] };
    for (const [title, send] of creates)
      refused(t, await send(wildcard, { ...change, metadata: orphan }), 400, /"owner", which no workspace has/, title);
    for (const [title, send] of changes)
      refused(
        t,
        await send(wildcard, { ...change, metadata: { uid: UNKNOWN_UID } }),
        404,
        'configmaps "twin" not found',
        title,
      );
    const body = { metadata: { annotations: { [CLUSTER]: beta.id } } };
    refused(
      t,
      await wildcard.request('DELETE', CONFIG_MAPS, { body }),
      400,
      'This deletecollection of configmaps names no workspace. Give one with the X-Kubernetes-Cluster header, a kubeconfig made with --workspace, or /clusters/<workspace>.',
    );
    t.same(await valuesOf('twin'), before);
  });

  await t.test('context selects, and never grants', async (t) => {
    const body = configMap('smuggled', { annotations: { [CLUSTER]: 'stranger' } });
    const [outside, unknown, annotated, malformed] = await Promise.all([
      scoped.request('GET', TWIN, within(alpha)),
      wildcard.request('GET', TWIN, within({ id: 'stranger' })),
      wildcard.request('POST', CONFIG_MAPS, { body }),
      wildcard.request('GET', TWIN, within({ id: '../alpha' })),
    ]);
    refused(t, outside, 403, notAMember(alpha.id));
    for (const answer of [unknown, annotated]) refused(t, answer, 403, notAMember('stranger'));
    refused(t, malformed, 400, 'X-Kubernetes-Cluster "../alpha" is not valid: it must be a workspace\'s id or path.');
  });

  await t.test('the log has one line for the request, with its id and its workspace', async (t) => {
    const { headers } = await wildcard.request('GET', `${CONFIG_MAPS}/keeper`);
    const lines = gateway.logs.filter(({ reqId }) => reqId === headers['audit-id']);
    t.strictSame(
      lines.map(({ workspace, name, code }) => ({ workspace, name, code })),
      [{ workspace: beta.id, name: 'keeper', code: 200 }],
    );
    t.notOk(JSON.stringify(gateway.logs).includes(String(wildcard.target.token)), 'and no token');
  });
}
