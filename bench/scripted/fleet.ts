import { setTimeout as delay } from 'node:timers/promises';
import { notFound } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { sum } from '../samples.ts';
import { Collection, newStore, type Revision } from './collection.ts';
import { builtInKinds, configMapKind, discoveryOf, rareKind, watchedKinds } from './discovery.ts';
import { type FaultName, faults } from './faults.ts';
import { deployed, type ObjectField, settings, template, uidOf } from './objects.ts';
import { type FleetScript, fleetId, namespaceName, type Order, type Setup } from './script.ts';
import { type Asked, listen } from './server.ts';

const discovery = discoveryOf(builtInKinds);
const rareDiscovery = discoveryOf([...builtInKinds, rareKind]);
const rarePath = pathOf(rareKind);
const leaseMs = 5000;

/** Resolves with each member's URL. */
export function serveFleet(setup: Setup, script: FleetScript): Promise<string[]> {
  const { members, objects, paddingBytes, namespaces = 1, listMs, hasRareKind, kinds = 1, hasLeases } = script;
  const data = paddingBytes ? { ...settings, padding: 'x'.repeat(paddingBytes) } : settings;
  const configMap = template<ObjectField>(deployed('v1', { data }));
  const faultOf = new Map<number, FaultName>();
  const keys = Array.from({ length: objects }, (_, key) => key);
  const namespaceOf = (key: number): string => namespaceName(key % namespaces);
  const served = watchedKinds(kinds);
  const paths = served.map((kind) => pathOf(kind));
  const stores = Array.from({ length: members }, newStore);
  if (hasLeases) setInterval(() => stores.forEach((store) => store.version++), leaseMs);
  /** For each member, in the order of `served`. */
  const allCollections = stores.map((store, member) => {
    const print = ({ key, version, changedAt }: Revision): string =>
      configMap({
        name: `storefront-${key}`,
        namespace: namespaceOf(key),
        uid: uidOf(member, key),
        version,
        changedAt,
      });
    return served.map((kind) => new Collection(store, { kind, keys, bareItems: true, print }));
  });
  const collections = allCollections.map(([configMaps]) => configMaps);

  const rare = new Collection(newStore(), { kind: rareKind, keys: [], print: () => '{}' });

  /** Each member has one object that only it has, under the member's id. */
  function get(asked: Asked, member: number, name: string): void {
    if (name === fleetId(member)) return collections[member]?.get(asked, 0);
    asked.response.writeHead(404).end(JSON.stringify(notFound(configMapKind, name).status));
  }

  function serve(asked: Asked, member: number): void {
    const [, name] = /^\/api\/v1\/namespaces\/[^/]+\/configmaps\/([^/]+)$/.exec(asked.path) ?? [];
    if (name) return get(asked, member, name);
    if (member === members - 1 && hasRareKind) {
      if (asked.path === rarePath) return rare.serve(asked);
      if (asked.path.startsWith('/apis')) return rareDiscovery(asked);
    }
    const [isCollection, namespace] = /^\/api\/v1(?:\/namespaces\/team-(\d+))?\/configmaps$/.exec(asked.path) ?? [];
    if (!isCollection) {
      const other = allCollections[member]?.[paths.indexOf(asked.path)];
      return other ? other.serve(asked) : discovery(asked);
    }
    const index = Number(namespace);
    const answer = (): void => collections[member]?.serve(asked, (key) => !namespace || key % namespaces === index);
    if (listMs) setTimeout(answer, member === members - 1 ? listMs.slowest : listMs.others);
    else answer();
  }

  let changed = 0;
  /** Wakes about once a millisecond and makes the changes that are due: five at 5,000 a second, each in another member. */
  async function obey(order: Order): Promise<void> {
    if (order.to === 'misbehave') return void faultOf.set(order.member, order.fault);
    if (order.to === 'touch')
      return order.members
        .flatMap((member) => allCollections[member] ?? [])
        .forEach((each) => each.change('MODIFIED', 0));
    if (order.to !== 'change') throw new Error(`A fleet cannot ${order.to}.`);
    const { events, perSecond = Number.POSITIVE_INFINITY } = order;
    const start = performance.now();
    for (let made = 0; made < events; ) {
      await delay(1);
      const due = Math.min(events, Math.floor(((performance.now() - start) / 1000) * perSecond));
      for (; made < due; made++, changed++)
        collections[changed % members]?.change('MODIFIED', Math.floor(changed / members) % objects);
    }
  }

  return Promise.all(
    allCollections.map((own, member) =>
      listen(setup, {
        serve: (asked) => serve(asked, member),
        intercept: (asked, answer) => faults[faultOf.get(member) ?? 'none'](asked, answer),
        openWatches: () => sum(own.map(({ openWatches }) => openWatches)),
        obey,
      }),
    ),
  );
}
