/** Discovery while members gain kinds, disagree and leave. */
import type { Test } from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { eventually } from '../support/eventually.ts';
import { collectionOf, createCrd, type Kind } from '../support/kinds.ts';
import { notServed, warning } from '../support/messages.ts';
import { formsAgree, mapKind, readOpenApi, servedBy } from './discovering.ts';
import { CLUSTER, CONFIG_MAPS, configMap, referenceTo, refused, type Stage, warningsOf, within } from './stage.ts';

const group = 'garden.wildgate.dev';
const plants: Kind = { group, kind: 'Plant' };

const ADVICE = 'Give all members the same CRD, or use /clusters/<workspace>.';

/** The stage must grant every kind. */
export async function testNewKinds(t: Test, { wildcard, alpha, beta }: Stage): Promise<void> {
  await t.test('a CRD, a version and a kind that one member gains are found at once', async (t) => {
    for (const [path, what] of [
      [`/apis/${group}`, group],
      [`/apis/${group}/v1`, `${group}/v1`],
      [collectionOf(plants), collectionOf(plants)],
    ] as const)
      refused(t, await wildcard.request('GET', path), 404, notServed(what), path);
    await createCrd(alpha, plants);
    t.same(await mapKind(wildcard, group, 'Plant'), [`${group}/v1 plants`]);
    t.equal((await wildcard.get(`/apis/${group}`)).name, group);
    await createCrd(alpha, { ...plants, versions: ['v1', 'v2'] });
    t.same(await mapKind(wildcard, group, 'Plant', 'v2'), [`${group}/v2 plants`]);
    await createCrd(beta, { group, kind: 'Pot' });
    t.same(await mapKind(wildcard, group, 'Pot', 'v1'), [`${group}/v1 pots`]);
    await createCrd(alpha, { group, kind: 'Seed' });
    t.same(await mapKind(wildcard, group, 'Seed'), [`${group}/v1 seeds`]);
    t.same((await wildcard.get(`/apis/${group}/v1/seeds`)).items, []);
  });

  await t.test('a kind cannot be created in a member that lacks it', async (t) => {
    const create = ({ id }: { id: string }) => {
      const body = {
        apiVersion: `${group}/v1`,
        kind: 'Plant',
        metadata: { name: 'fern', annotations: { [CLUSTER]: id } },
      };
      return wildcard.request('POST', collectionOf(plants, 'default'), { body });
    };
    refused(t, await create(beta), 404, /./);
    t.equal((await create(alpha)).status, 201);
  });
}

export async function testLiveDiscovery(t: Test, stage: Stage): Promise<void> {
  const { world, wildcard, alpha, beta } = stage;
  await testNewKinds(t, stage);

  await t.test("the root's forms agree, and its OpenAPI has every member's kinds", async (t) => {
    await formsAgree(t, wildcard);
    t.match(await readOpenApi(t, wildcard), /"kind":"Plant"[^]*"kind":"Pot"/);
    const served = await servedBy(wildcard);
    t.same([served.includes('v1 pods/status'), served.includes('v1 configmaps/status')], [true, false]);
    const own = await wildcard.get(`/openapi/v3/apis/${group}/v1`, within(beta));
    t.notMatch(JSON.stringify(own), /Plant|Seed/, 'but one member has only its own');
  });

  await t.test('a member that lacks the version is left out with a warning', async (t) => {
    await createCrd(beta, plants);
    await wildcard.get(`/apis/${group}/v1`);
    const answer = await wildcard.request('GET', `/apis/${group}/v2/plants`);
    t.equal(answer.body.items.length, 1);
    t.equal(
      warningsOf(answer),
      warning(`workspace beta is left out of plants.${group}: it does not serve version v2.`),
    );
  });

  await t.test('where members disagree on a scope, home wins, and then the lowest id', async (t) => {
    const sheds: Kind = { group, kind: 'Shed' };
    const leftOut = {
      alpha: `workspace alpha is left out of sheds.${group}: it serves a namespaced Shed, not a cluster-scoped Shed.`,
      beta: `workspace beta is left out of sheds.${group}: it serves a cluster-scoped Shed, not a namespaced Shed.`,
    };
    const isNamespaced = async (loser: keyof typeof leftOut) => {
      const answer = await wildcard.request('GET', `/apis/${group}/v1`);
      for (const each of [answer, await wildcard.request('GET', collectionOf(sheds))])
        t.equal(warningsOf(each), warning(leftOut[loser]));
      const resources = answer.body.resources as { name: string; namespaced: boolean }[];
      return resources.filter(({ name }) => name === 'sheds').map(({ namespaced }) => namespaced);
    };
    await createCrd(beta, { ...sheds, scope: 'Cluster' });
    await createCrd(alpha, sheds);
    t.same(await isNamespaced('beta'), [true]);

    const shed = { apiVersion: `${group}/v1`, kind: 'Shed', metadata: { name: 'tools' } };
    await beta.client.create(collectionOf(sheds), shed);
    t.same((await wildcard.get(collectionOf(sheds))).items, [], "the loser's objects are not listed");
    refused(
      t,
      await wildcard.request('GET', `${collectionOf(sheds)}/tools`),
      403,
      `Forbidden: ${leftOut.beta} ${ADVICE}`,
      'nor served by name, nor said to be gone',
    );

    await createCrd(world.home, { ...sheds, scope: 'Cluster' });
    t.same(await isNamespaced('alpha'), [false]);
  });
}

export async function testRivalKinds(t: Test, { gateway, alpha, beta }: Stage): Promise<void> {
  await t.test("on the flat view, one tenant's kind cannot make another's objects look gone", async (t) => {
    const barns: Kind = { group: 'farm.wildgate.dev', kind: 'Barn' };
    await createCrd(beta, barns);
    await createCrd(alpha, { ...barns, scope: 'Cluster' });
    const barn = await beta.client.create(collectionOf(barns, 'default'), {
      apiVersion: `${barns.group}/v1`,
      kind: 'Barn',
      metadata: { name: 'red' },
    });
    await beta.client.create(CONFIG_MAPS, configMap('hay', { ownerReferences: [referenceTo(barn)] }));
    const flat = await gateway.client('/flat');
    await flat.get(`/apis/${barns.group}/v1`);

    const hay = await flat.get('/api/v1/namespaces/beta--default/configmaps/hay');
    t.same(hay.metadata.ownerReferences, [referenceTo(barn)], "the owner is read by beta's own kind");
    const leftOut = `workspace beta is left out of barns.${barns.group}: it serves a namespaced Barn, not a cluster-scoped Barn.`;
    refused(
      t,
      await flat.request('GET', `${collectionOf(barns, 'beta--default')}/red`),
      403,
      `Forbidden: ${leftOut} ${ADVICE}`,
    );
    refused(
      t,
      await flat.request('GET', `${collectionOf(barns)}/red`),
      403,
      `Forbidden: home does not serve barns.${barns.group}. ${ADVICE}`,
    );
    t.equal(warningsOf(await flat.request('GET', collectionOf(barns))), warning(leftOut));
  });
}

/** Takes alpha out of the fleet, so it comes last. */
export async function testLeaving(t: Test, { world, wildcard, beta }: Stage): Promise<void> {
  await t.test('a kind goes when the only member that serves it leaves', async (t) => {
    t.same(await mapKind(wildcard, group, 'Seed'), [`${group}/v1 seeds`]);
    await writeKubeconfig(world.kubeconfig, [world.home.cluster!, beta.cluster!]);
    await eventually(async () => (await mapKind(wildcard, group, 'Seed')).length === 0);
    refused(t, await wildcard.request('GET', `/apis/${group}/v2`), 404, notServed(`${group}/v2`));
  });
}
