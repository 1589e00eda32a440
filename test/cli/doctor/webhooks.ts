/** Webhooks that cannot be called, and the proof that trying them writes nothing. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { collectionOf, crdManifest, widgets } from '../../support/kinds.ts';
import type { Workspace } from '../../support/workspace.ts';
import { CRDS, group } from './apis.ts';
import {
  account,
  type BoundWorld,
  closedPort,
  doctor,
  finds,
  headlines,
  kubeconfigWith,
  removeAfter,
} from './run-doctor.ts';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
const AUDITED = 'audited';

/** Has a fleet's API servers log each request of one account. */
export const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [{ level: 'Metadata', users: [`system:serviceaccount:default:${AUDITED}`] }],
};

interface Hook {
  type?: 'validating' | 'mutating';
  resource: string;
  apiGroup?: string;
  operations?: string[];
  [field: string]: unknown;
}

async function addWebhook(t: Test, workspace: Workspace, name: string, hook: Hook): Promise<void> {
  const { type = 'validating', resource, apiGroup = '', operations = ['CREATE'], ...rest } = hook;
  const collection = `/apis/admissionregistration.k8s.io/v1/${type}webhookconfigurations`;
  const rules = [{ apiGroups: [apiGroup], apiVersions: ['*'], resources: [resource], operations }];
  const webhook = { name: `${name}.${group}`, rules, sideEffects: 'None', admissionReviewVersions: ['v1'] };
  const clientConfig = { url: await closedPort(t) };
  await workspace.client.create(collection, { metadata: { name }, webhooks: [{ ...webhook, clientConfig, ...rest }] });
  removeAfter(t, workspace, `${collection}/${name}`);
}

const dead = ({ path }: Workspace, name: string) =>
  `admission-webhook-unreachable in ${path}: webhook ${name}.${group}`;

export async function webhookScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, alpha, beta, exported } = world;
  const onFleet = world.backend === 'fleet';

  await t.test("a dead webhook on an export's kind is named with its workspace, and others are not", async (t) => {
    // For a bound kind, kcp calls the webhooks of the export's workspace.
    await addWebhook(t, onFleet ? beta : home, 'guard', { apiGroup: widgets.group, resource: 'widgets' });
    await addWebhook(t, alpha, 'unrelated', { resource: 'secrets' });
    const { findings } = await finds(
      t,
      () => doctor(world, exported.endpoint),
      (onFleet ? [beta] : [alpha, beta]).map((tenant) => dead(tenant, 'guard')),
    );
    t.match(findings[0]?.cause, /Writes of widgets\.example\.wildgate\.dev fail.*connection refused/);
  });

  await t.test(
    'webhooks are found behind selectors, on updates, and on kinds that are not valid when empty',
    async (t) => {
      await home.client.create('/api/v1/namespaces', { metadata: { name: 'guarded', labels: { guarded: 'yes' } } });
      await home.client.create(CONFIG_MAPS, { metadata: { name: 'edited' } });
      const selector = { matchLabels: { guarded: 'yes' } };
      await addWebhook(t, home, 'picky', {
        resource: 'secrets',
        namespaceSelector: selector,
        objectSelector: selector,
      });
      await addWebhook(t, home, 'editor', { type: 'mutating', resource: 'configmaps', operations: ['UPDATE'] });
      await addWebhook(t, home, 'lenient', { resource: 'serviceaccounts', failurePolicy: 'Ignore' });
      const workloads = onFleet
        ? ['pods', 'services', 'deployments.apps', 'jobs.batch', 'ingresses.networking.k8s.io']
        : [];
      for (const name of workloads) {
        const [resource, ...apiGroup] = name.split('.');
        await addWebhook(t, home, name, { resource: resource!, apiGroup: apiGroup.join('.') });
      }
      const { notes } = await finds(
        t,
        () => doctor(world, '/'),
        ['picky', 'editor', ...workloads].map((name) => dead(home, name)),
      );
      t.hasStrict(notes, [
        {
          text: 'Webhook lenient.doctor.wildgate.dev is not proven to work: its failurePolicy is Ignore, so a dry run would hide a failure.',
        },
      ]);
    },
  );

  if (onFleet) {
    await t.test('a webhook whose Service is missing or empty is found without a dry run', async (t) => {
      await alpha.client.create('/api/v1/namespaces/default/services', {
        metadata: { name: 'empty' },
        spec: { clusterIP: 'None' },
      });
      for (const name of ['absent', 'empty']) {
        const clientConfig = { service: { namespace: 'default', name } };
        await addWebhook(t, alpha, name, { resource: 'limitranges', operations: ['DELETE'], clientConfig });
      }
      const { findings } = await finds(t, () => doctor(world, '/'), [dead(alpha, 'absent'), dead(alpha, 'empty')]);
      t.strictSame(
        findings.map(({ cause }) => cause),
        ['default/absent does not exist', 'default/empty has no ready endpoint'].map(
          (why) => `Writes of limitranges fail, because the API server cannot call it: its Service ${why}.`,
        ),
      );
    });
  }

  await t.test('a dead conversion webhook is not taken for a missing kind, with or without objects', async (t) => {
    const kind = { group, kind: 'Chrysalis', plural: 'chrysalises', versions: ['v1', 'v2'] };
    const crd = crdManifest(kind);
    const webhook = { clientConfig: { url: await closedPort(t) }, conversionReviewVersions: ['v1'] };
    const path = `${CRDS}/${crd.metadata.name}`;
    await alpha.client.create(CRDS, { ...crd, spec: { ...crd.spec, conversion: { strategy: 'Webhook', webhook } } });
    removeAfter(t, alpha, path);
    t.teardown(() => alpha.client.patch(path, { spec: { conversion: { strategy: 'None', webhook: null } } }));
    const run = () => doctor(world, `/clusters/${alpha.path}`);
    const expected = [`conversion-webhook-unreachable in ${alpha.path}: conversion webhook of ${crd.metadata.name}`];
    await finds(t, run, expected);
    await alpha.client.create(collectionOf(kind, 'default'), {
      apiVersion: `${group}/v1`,
      kind: kind.kind,
      metadata: { name: 'one' },
    });
    t.same(headlines(await run()), expected);
  });
}

export async function harmlessScenario(t: Test, world: BoundWorld): Promise<void> {
  const { alpha, beta, exported } = world;

  await t.test('the objects that it tries its dry runs on stay as they were', async (t) => {
    const collections = [CONFIG_MAPS, collectionOf(widgets, 'default')];
    await alpha.client.create(collections[1]!, {
      apiVersion: `${widgets.group}/v1`,
      kind: 'Widget',
      metadata: { name: 'kept' },
    });
    const read = () =>
      Promise.all(
        [alpha, beta].flatMap(({ client }) => collections.map(async (path) => (await client.get(path)).items)),
      );
    const before = await read();
    await doctor(world, exported.endpoint);
    t.same(await read(), before);
  });

  if (world.backend === 'kcp') return;
  await t.test("an API server's audit log shows only reads, reviews and dry runs", async (t) => {
    await addWebhook(t, alpha, 'audited', { resource: 'secrets' });
    const token = await account(alpha, AUDITED, [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }]);
    const kubeconfig = await kubeconfigWith(world, { alpha: token });
    await finds(t, () => doctor(world, undefined, { kubeconfig }), [dead(alpha, 'audited')]);

    const kindOf = ({ verb, requestURI }: { verb: string; requestURI: string }) => {
      if (['get', 'list', 'watch'].includes(verb)) return 'read';
      if (/^\/apis\/authorization\.k8s\.io\/v1\/\w+reviews$/.test(requestURI)) return 'review';
      return requestURI.endsWith('?dryRun=All') ? `dry ${verb}` : `${verb} ${requestURI}`;
    };
    const lines = (await readFile(join(world.dir, 'alpha', 'kube-apiserver.log'), 'utf8')).split('\n').slice(0, -1);
    const events = lines.filter((line) => line.startsWith('{"kind":"Event"')).map((line) => JSON.parse(line));
    t.same([...new Set(events.map(kindOf))].sort(), ['dry create', 'dry patch', 'read', 'review']);
  });
}
