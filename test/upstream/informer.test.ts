import t from 'tap';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { inform } from '../../upstream/informer.ts';
import { Server } from '../../upstream/server.ts';
import { eventually } from '../support/eventually.ts';
import { startScripted } from '../support/scripted.ts';

t.setTimeout(600_000);

await t.test('an informer', async (t) => {
  const scripted = await startScripted(t, ['alpha']);
  const store = scripted.store('alpha');
  store.pageLimit = () => 1;
  for (const name of ['one', 'two']) store.put({ name });

  const { url, ca } = scripted.endpoint('alpha');
  const server = new Server({ origin: new URL(url).origin, basePath: '/alpha', ca }, { timeoutMs: 60_000 });
  const lifetime = new Lifetime().defer(() => server.close());
  t.teardown(() => lifetime.end());
  const informed = inform(
    { name: 'alpha', server, basePath: '/alpha', healthPath: '/alpha', clock: systemClock },
    { group: '', version: 'v1', resource: 'configmaps' },
    { signal: lifetime.signal },
  );

  const names = () => informed.value.objects?.map(({ metadata }) => metadata.name).join();
  const holds = (expected: string) => eventually(() => names() === expected && !informed.value.failure);
  const breakWatches = () => {
    for (const response of scripted.watches) response.destroy();
  };

  t.ok(await holds('one,two'), 'lists in pages');
  store.delete({ name: 'one' });
  t.ok(await holds('two'), 'follows changes');

  store.put({ name: 'three' });
  store.put({ name: 'four' });
  store.compact();
  t.ok(await holds('two,three,four'), 'lists again after a 410');

  await eventually(() => scripted.watches.size > 0);
  scripted.unready.add('alpha');
  scripted.script = ({ refuse }) => refuse(404);
  breakWatches();
  await eventually(() => informed.value.failure?.includes('not ready'));
  t.equal(names(), 'two,three,four', 'keeps what it knows while a starting server answers 404');

  scripted.unready.clear();
  t.ok(await holds(''), 'believes the 404 of a ready one');
  scripted.script = ({ serve }) => serve();
  t.ok(await holds('two,three,four'), 'and notices when the resource is served again');
});
