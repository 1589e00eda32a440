/** What real operators need of an export, beyond a tutorial's kinds and claims. The cases share one world. */
import t from 'tap';
import { startGateway } from '../../support/gateway.ts';
import { backends, startWorld } from '../../support/world.ts';
import { upgradeFromFormat1 } from '../fleet/binder/format-1.ts';
import { defaultBindings } from './default-bindings.ts';
import { expectedKinds } from './expected-kinds.ts';
import { wholeCrds } from './schemas.ts';
import { signingRequests } from './signing-requests.ts';
import { namedObjects, subresources } from './subresources.ts';
import { v1alpha1Manifests } from './v1alpha1.ts';

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    if (backend === 'fleet')
      await t.test('clusters of format 1 are upgraded in place', (t) =>
        upgradeFromFormat1(t, world.home, world.tenants[0]!),
      );
    const gateway = await startGateway(t, world);
    await t.test('expected kinds are discovered and empty', (t) => expectedKinds(t, world, gateway));
    if (backend === 'kcp') return;
    await t.test('a bound CRD gets all that its schema says', (t) => wholeCrds(t, world));
    await t.test('a claim on names reaches those that are also accepted', (t) => namedObjects(t, world, gateway));
    await t.test('a subresource is reached only when claimed and accepted', (t) => subresources(t, world, gateway));
    await t.test('claimed signing requests are served on /flat', (t) => signingRequests(t, world, gateway));
    await t.test('v1alpha1 exports and bindings grant what they say', (t) => v1alpha1Manifests(t, world, gateway));
    await t.test("a type's defaultAPIBindings bind its clusters", (t) => defaultBindings(t, world));
  });
}
