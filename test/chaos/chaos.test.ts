/** A stock informer follows an export while API servers and the gateway are killed under it. */
import { setTimeout as delay } from 'node:timers/promises';
import { KubeConfig, makeInformer } from '@kubernetes/client-node';
import t, { type Test } from 'tap';
import { createWidget, startTenants, WIDGETS } from '../routes/tenants.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import { after } from '../support/scripted-clients.ts';
import { startGatewayProcess } from '../support/scripted-process.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { Dice } from '../workspaces/sources/model/dice.ts';

const versionOf = ({ metadata }: KubeObject) => `${metadata.name}@${metadata.resourceVersion}`;
const versions = (objects: Iterable<KubeObject>) => Array.from(objects, versionOf).sort();

/** Writes until `stop`, whether or not the tenants answer. Names are never used twice. */
function startWriters(tenants: Workspace[]) {
  const doomed = new Set<string>();
  const dice = new Dice(1);
  let [isStopped, writes] = [false, 0];
  async function write(tenant: Workspace, names: string[], round: number): Promise<unknown> {
    const path = `${collectionOf(widgets, 'default')}/`;
    if (names.length < 5 || dice.below(4) === 0) {
      names.push(`${tenant.id}-${round}`);
      return createWidget(tenant, names.at(-1)!);
    }
    if (dice.below(4) > 0) return tenant.client.patch(path + dice.pick(names), { spec: { size: round } });
    const [name = ''] = names.splice(dice.below(names.length), 1);
    doomed.add(name);
    return tenant.client.delete(path + name);
  }
  const writing = tenants.map(async (tenant) => {
    const names: string[] = [];
    for (let round = 0; !isStopped; round++, await delay(40))
      await write(tenant, names, round).then(
        () => writes++,
        () => {},
      );
  });
  return {
    /** Those that a delete was ever sent for. */
    doomed,
    async stop() {
      isStopped = true;
      await Promise.all(writing);
      return writes;
    },
  };
}

/** It asks for no bookmarks, so it comes back with an object's version, which a restarted gateway does not know. */
function startInformer(t: Test, file: string, client: Client, onDelete: (object: KubeObject) => void) {
  const kubeconfig = new KubeConfig();
  kubeconfig.loadFromFile(file);
  const informer = makeInformer<KubeObject>(kubeconfig, WIDGETS, () => client.get(WIDGETS));
  let isStopped = false;
  const start = () => void (isStopped || informer.start().catch(startSoon));
  const startSoon = () => void setTimeout(start, 100);
  informer.on('delete', onDelete);
  informer.on('error', startSoon);
  t.teardown(() => {
    isStopped = true;
    return informer.stop();
  });
  start();
  return informer;
}

/** Like client-go's, it lists in pages and resumes from bookmarks. It notes each event that does not follow from its cache. */
function startReflector(t: Test, client: Client, onDelete: (object: KubeObject) => void) {
  const state = {
    cache: new Map<string, KubeObject>(),
    lists: 0,
    resumes: 0,
    faults: [] as string[],
    /** Workspaces that have just restarted. Their events may come as one difference, which skips the states in between. */
    restarted: new Set<unknown>(),
  };
  let last: KubeObject | undefined;

  async function list(): Promise<KubeObject> {
    const cache = new Map<string, KubeObject>();
    let page: KubeObject | undefined;
    do {
      page = await client.get(`${WIDGETS}?limit=7&continue=${(page?.metadata.continue as string) ?? ''}`);
      for (const item of page.items) cache.set(item.metadata.name, item);
    } while (page.metadata.continue);
    for (const [name, object] of state.cache) if (!cache.has(name)) onDelete(object);
    Object.assign(state, { cache, lists: state.lists + 1 });
    return page;
  }

  /** Each write to a widget's spec adds one to its generation, so a gap or a repeat shows. */
  function apply(type: string, object: KubeObject): void {
    const { name, generation } = object.metadata;
    const held = Number(state.cache.get(name)?.metadata.generation ?? 0);
    const skipped = Number(generation) - held - (type === 'DELETED' ? 0 : 1);
    if (skipped < 0 || (skipped > 0 && !state.restarted.has(object.metadata.annotations?.['kcp.io/cluster'])))
      state.faults.push(`${type} ${versionOf(object)} after generation ${held}`);
    state.cache.set(name, object);
    if (type === 'DELETED' && state.cache.delete(name)) onDelete(object);
  }

  async function follow(): Promise<void> {
    const resumes = last !== undefined;
    last ??= await list();
    const watch = await client.watch(after(WIDGETS, last));
    if (resumes) state.resumes++;
    for (;;) {
      const { type, object } = await watch.next();
      last = type === 'ERROR' ? undefined : object;
      if (type === 'ERROR' && object.code !== 410) state.faults.push(JSON.stringify(object));
      if (type !== 'ERROR' && type !== 'BOOKMARK') apply(type, object);
    }
  }

  let isStopped = false;
  t.teardown(() => void (isStopped = true));
  void (async () => {
    while (!isStopped) await follow().catch(() => delay(100));
  })();
  return state;
}

for (const backend of backends) {
  await t.test(`on ${backend}, caches converge and never see a false deletion`, async (t) => {
    const { world, exported, alpha, beta, bindAll } = await startTenants(t, backend);
    await bindAll();
    const gateway = await startGatewayProcess(t, world, { path: exported.endpoint });
    const writers = startWriters(world.tenants);
    t.teardown(() => writers.stop());
    const deleted: string[] = [];
    const onDelete = ({ metadata }: KubeObject) => void deleted.push(metadata.name);
    const informer = startInformer(t, gateway.kubeconfig, gateway.client, onDelete);
    const reflector = startReflector(t, gateway.client, onDelete);

    // A kcp may be shared, so there only the gateway is killed.
    const restart = ({ id, cluster }: Workspace) => {
      if (cluster) reflector.restarted.add(id);
      return cluster?.restart();
    };
    const faults = [
      () => gateway.restart(),
      () => restart(alpha),
      () => Promise.all([restart(beta), gateway.restart()]),
      () => Promise.all([restart(world.home), gateway.restart()]),
      () => gateway.restart(),
    ];
    for (const [round, fault] of faults.entries()) {
      // The first marks may be in the middle of a difference. The second come after it.
      for (const name of [`first-${round}`, `second-${round}`]) {
        const marks = await Promise.all(
          world.tenants.map((tenant) => eventually(() => createWidget(tenant, `${name}-${tenant.id}`))),
        );
        const hasAll = (cached: KubeObject[]) => marks.every((mark) => versions(cached).includes(versionOf(mark)));
        await eventually(() => hasAll([...informer.list()]) && hasAll([...reflector.cache.values()]));
      }
      reflector.restarted.clear();
      await fault();
    }

    const writes = await writers.stop();
    const lists = await Promise.all(world.tenants.map(({ client }) => eventually(() => client.get(WIDGETS))));
    const truth = versions(lists.flatMap(({ items }) => items));
    const caches = () => [versions(informer.list()), versions(reflector.cache.values())];
    await eventually(() => caches().every((cache) => cache.join() === truth.join())).catch(() => {});
    t.comment(
      JSON.stringify({ writes, deletions: deleted.length, lists: reflector.lists, resumes: reflector.resumes }),
    );
    t.same(caches(), [truth, truth], 'both caches equal the clusters');
    t.same(
      deleted.filter((name) => !writers.doomed.has(name)),
      [],
      'only what was deleted left them',
    );
    t.same(reflector.faults, [], 'no event was lost or repeated');
    t.ok(deleted.length > 0 && reflector.resumes > 0, 'there were deletions, and watches were resumed');
  });
}
