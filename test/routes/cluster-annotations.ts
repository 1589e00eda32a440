/** On a fleet, the annotations that tell a workspace are the gateway's alone. */
import type { Test } from 'tap';
import { mediaTypes } from '../../lib/kube/body.ts';
import type { KubeObject } from '../support/objects.ts';
import { CLUSTER, CONFIG_MAPS, configMap, refused, type Stage, within } from './stage.ts';
import { changes, creates } from './writes.ts';

const ANNOTATIONS = '/metadata/annotations';
const CLUSTER_POINTER = `${ANNOTATIONS}/kcp.io~1cluster`;
const annotationsOf = (id: string) => ({ [CLUSTER]: id, 'kcp.io/path': id });

export async function testClusterAnnotations(t: Test, { wildcard, alpha, beta }: Stage): Promise<void> {
  const stored = async (name: string) => (await beta.client.get(`${CONFIG_MAPS}/${name}`)).metadata.annotations;

  await t.test('annotations that a tenant forged are overwritten on every read', async (t) => {
    await beta.client.create(CONFIG_MAPS, configMap('forged', { annotations: annotationsOf(alpha.id) }));
    const named = `${CONFIG_MAPS}?fieldSelector=metadata.name=forged`;
    const watch = await wildcard.watch(named);
    t.teardown(() => watch.close());
    const as = (form: string) => ({ headers: { accept: `application/json;as=${form};v=v1;g=meta.k8s.io` } });
    const { rows } = await wildcard.get(`${CONFIG_MAPS}/forged`, as('Table'));
    const objects = [
      await wildcard.get(`${CONFIG_MAPS}/forged`),
      await wildcard.get(`${CONFIG_MAPS}/forged`, as('PartialObjectMetadata')),
      (rows as { object: unknown }[])[0]?.object,
      (await wildcard.get(named)).items[0],
      (await watch.next()).object,
      await wildcard.patch(`${CONFIG_MAPS}/forged`, { data: { a: 'b' } }),
      (await wildcard.delete(named, within(beta))).items[0],
    ];
    for (const object of objects) t.strictSame((object as KubeObject).metadata.annotations, annotationsOf(beta.id));
  });

  await t.test('no write stores them', async (t) => {
    await beta.client.create(CONFIG_MAPS, configMap('plain'));
    for (const [index, [title, send]] of [...creates, ...changes].entries()) {
      const name = index < creates.length ? `unmarked-${index}` : 'plain';
      const metadata = { annotations: { ...annotationsOf(alpha.id), own: title } };
      await send(wildcard, { name, metadata, value: title, ...within(beta) });
      t.same(await stored(name), { own: title }, title);
    }
  });

  const own = { op: 'add', path: `${ANNOTATIONS}/own`, value: 'kept' };
  const patches: [string, object[], object | undefined][] = [
    ['adds one', [own], { own: 'kept' }],
    ['adds a cluster annotation', [{ op: 'add', path: CLUSTER_POINTER, value: alpha.id }], undefined],
    [
      'replaces a cluster annotation',
      [{ op: 'replace', path: CLUSTER_POINTER, value: alpha.id }, own],
      { own: 'kept' },
    ],
    ['removes a cluster annotation', [{ op: 'remove', path: CLUSTER_POINTER }], undefined],
    ['tests a cluster annotation', [{ op: 'test', path: CLUSTER_POINTER, value: beta.id }, own], { own: 'kept' }],
    ['tests them all', [{ op: 'test', path: ANNOTATIONS, value: annotationsOf(beta.id) }, own], { own: 'kept' }],
    ['replaces them all', [{ op: 'replace', path: ANNOTATIONS, value: { ...annotationsOf('x'), a: 'b' } }], { a: 'b' }],
    [
      'replaces the metadata, and then adds one',
      [
        { op: 'copy', from: '/metadata/name', path: '/spare' },
        { op: 'replace', path: '/metadata', value: { namespace: 'default', annotations: annotationsOf(beta.id) } },
        { op: 'move', from: '/spare', path: '/metadata/name' },
        own,
      ],
      { own: 'kept' },
    ],
    ['removes them all', [{ op: 'remove', path: ANNOTATIONS }], undefined],
    ['copies from a cluster annotation', [{ op: 'copy', from: CLUSTER_POINTER, path: own.path }], { own: beta.id }],
    ['copies to a cluster annotation', [{ op: 'copy', from: '/metadata/name', path: CLUSTER_POINTER }], undefined],
    [
      'moves a map with cluster annotations into place',
      [
        { op: 'add', path: '/spare', value: { ...annotationsOf(alpha.id), a: 'b' } },
        { op: 'move', from: '/spare', path: ANNOTATIONS },
      ],
      { a: 'b' },
    ],
  ];
  await t.test('a JSON patch acts on the annotations that its client sees, though none are stored', async (t) => {
    for (const [index, [title, patch, expected]] of patches.entries()) {
      const name = `bare-${index}`;
      await beta.client.create(CONFIG_MAPS, configMap(name));
      const headers = { 'content-type': mediaTypes.jsonPatch, ...within(beta).headers };
      const { status } = await wildcard.request('PATCH', `${CONFIG_MAPS}/${name}`, { body: patch, headers });
      t.same([status, await stored(name)], [200, expected], title);
    }
    const body = [{ op: 'test', path: CLUSTER_POINTER, value: alpha.id }, own];
    const headers = { 'content-type': mediaTypes.jsonPatch, ...within(beta).headers };
    refused(t, await wildcard.request('PATCH', `${CONFIG_MAPS}/bare-1`, { body, headers }), 422, /./, 'a false test');
  });
}
