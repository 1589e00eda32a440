// Reloader, as one copy on the flat view.
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { core, DEPLOYMENTS, podsOf } from './objects.ts';
import { install } from './recipes.ts';
import { publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('reloader');

const deployment = (name: string, annotations: object) => ({
  metadata: { name, annotations },
  spec: podsOf(name, { envFrom: [{ configMapRef: { name: 'settings' } }] }),
});

/** Reloader restarts a Deployment by setting a variable to the hash of what changed. */
async function reloadsOf({ client }: Workspace, name: string): Promise<string[]> {
  const { env = [] } = (await client.get(`${DEPLOYMENTS}/${name}`)).spec.template.spec.containers[0];
  return env.map(({ name }) => name);
}

// kcp has no Deployments.
if (!backends.includes('fleet')) t.plan(0, 'needs a fleet');
else
  await t.test('Reloader', async (t) => {
    const stage = await publishTo(t, 'fleet', 'reloader', `-f ${manifests}`);
    const { home, tenants } = stage;
    const [alpha, beta] = tenants;
    t.equal(stage.choice, 'flat reloader');

    for (const workspace of [home, ...tenants]) {
      const { client } = workspace;
      await client.create(core('configmaps'), { metadata: { name: 'settings' }, data: { owner: markOf(workspace) } });
      await client.create(core('secrets'), { metadata: { name: `key-${workspace.id}` }, stringData: { key: '1' } });
      await client.create(DEPLOYMENTS, deployment('web', { 'reloader.stakater.com/auto': 'true' }));
    }
    // The annotation takes regular expressions, so this one asks for every Secret that Reloader sees.
    const everySecret = { 'secret.reloader.stakater.com/reload': '.*,beta--default/key-beta,default/key-home' };
    await alpha.client.create(DEPLOYMENTS, deployment('spy', everySecret));
    const strays = await stage.watchForStrays();
    await stage.startPod('reloader-reloader', { program: program('reloader') });

    /** Reloader ignores what changes while it starts, so this changes the object until it has reacted. */
    const changeUntilReloaded = (tenant: Workspace, path: string, name: string) =>
      eventually(async () => {
        await tenant.client.patch(path, { data: { time: btoa(String(performance.now())) } });
        return (await reloadsOf(tenant, name)).length > 0;
      });

    await t.test("a changed ConfigMap restarts its own tenant's Deployment alone", async (t) => {
      await changeUntilReloaded(alpha, `${core('configmaps')}/settings`, 'web');
      t.strictSame(await reloadsOf(alpha, 'web'), ['STAKATER_SETTINGS_CONFIGMAP']);
      t.strictSame(await reloadsOf(beta, 'web'), []);
      await changeUntilReloaded(beta, `${core('configmaps')}/settings`, 'web');
      t.strictSame(await reloadsOf(beta, 'web'), ['STAKATER_SETTINGS_CONFIGMAP']);
      t.strictSame(await reloadsOf(home, 'web'), []);
    });

    await t.test("an annotation gets no hash of the other tenant's or the provider's Secrets", async (t) => {
      for (const { client, id } of [beta, home]) {
        const listener = deployment('listener', { 'secret.reloader.stakater.com/reload': `key-${id}` });
        if (id === beta.id) await client.create(DEPLOYMENTS, listener);
        await client.patch(`${core('secrets')}/key-${id}`, { stringData: { key: '2' } });
      }
      await untilObject(beta.client, `${DEPLOYMENTS}/listener`, ({ metadata }) => metadata.generation === 2);
      await changeUntilReloaded(alpha, `${core('secrets')}/key-alpha`, 'spy');
      t.strictSame(await reloadsOf(alpha, 'spy'), ['STAKATER_KEY_ALPHA_SECRET']);
    });

    t.strictSame(await strays(), [
      // The test wrote this one.
      'alpha: deployments default/spy has beta--',
      'home: configmaps default/reloader-meta-info is new',
    ]);
  });
