import { setTimeout as delay } from 'node:timers/promises';
import { notFound } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { Collection, newStore } from './collection.ts';
import { builtInKinds, configMapKind, discoveryOf, rareKind } from './discovery.ts';
import { type FaultName, faults } from './faults.ts';
import { deployed, type ObjectField, settings, template, uidOf } from './objects.ts';
import { type FleetScript, fleetId, namespaceName, type Order, type Setup } from './script.ts';
import { type Asked, listen } from './server.ts';

const discovery = discoveryOf(builtInKinds);
const rareDiscovery = discoveryOf([...builtInKinds, rareKind]);
const rarePath = pathOf(rareKind);

/** Resolves with each member's URL. */
export function serveFleet(setup: Setup, script: FleetScript): Promise<string[]> {
  const { members, objects, paddingBytes, namespaces = 1, listMs, hasRareKind } = script;
  const data = paddingBytes ? { ...settings, padding: 'x'.repeat(paddingBytes) } : settings;
  const configMap = template<ObjectField>(deployed('v1', { data }));
  const faultOf = new Map<number, FaultName>();
  const keys = Array.from({ length: objects }, (_, key) => key);
  const namespaceOf = (key: number): string => namespaceName(key % namespaces);
  const collections = Array.from(
    { length: members },
    (_, member) =>
      new Collection(newStore(), {
        kind: configMapKind,
        keys,
        bareItems: true,
        print: ({ key, version, changedAt }) =>
          configMap({
            name: `storefront-${key}`,
            namespace: namespaceOf(key),
            uid: uidOf(member, key),
            version,
            changedAt,
          }),
      }),
  );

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
    if (!isCollection) return discovery(asked);
    const index = Number(namespace);
    const answer = (): void => collections[member]?.serve(asked, (key) => !namespace || key % namespaces === index);
    if (listMs) setTimeout(answer, member === members - 1 ? listMs.slowest : listMs.others);
    else answer();
  }

  let changed = 0;
  /** Wakes about once a millisecond and makes the changes that are due: five at 5,000 a second, each in another member. */
  async function obey(order: Order): Promise<void> {
    if (order.to === 'misbehave') return void faultOf.set(order.member, order.fault);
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
    collections.map((_, member) =>
      listen(setup, {
        serve: (asked) => serve(asked, member),
        intercept: (asked, answer) => faults[faultOf.get(member) ?? 'none'](asked, answer),
        obey,
      }),
    ),
  );
}
