import t from 'tap';
import { systemClock } from '../../../lib/async/clock.ts';
import { Clusters } from '../../../workspaces/fleet/clusters.ts';

const entries = (...names: string[]) =>
  new Map(names.map((name) => [name, { origin: `https://${name.length}.invalid`, basePath: '' }]));

await t.test('any inventory can supply the clusters of a fleet', async (t) => {
  let apply;
  const inventory = { initial: entries('home', 'Team A'), follow: async (given) => void (apply = given) };
  const clusters = new Clusters(inventory, { context: 'home', renames: {}, timeoutMs: 1000, clock: systemClock });
  t.teardown(() => clusters.close());
  const ids = () => [...clusters.workspaces.value.keys()];
  t.strictSame(ids(), ['home', 'team-a']);

  const { home } = clusters;
  await clusters.follow(new AbortController().signal);
  apply(entries('home', 'beta'));
  t.strictSame(ids(), ['home', 'beta']);
  t.equal(clusters.home, home, 'a cluster that has not changed keeps its connections');

  t.throws(() => apply(entries('home', 'a_b', 'a.b')), {
    message:
      'Contexts "a_b" and "a.b" both become the workspace id "a-b". Give one another id under "workspaces" in the config file.',
  });
  t.strictSame(ids(), ['home', 'beta'], 'a state that is refused changes nothing');
});
