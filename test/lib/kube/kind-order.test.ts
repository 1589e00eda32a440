import fc from 'fast-check';
import t from 'tap';
import { inKcpOrder } from '../../../lib/kube/kind-order.ts';
import { seeded } from './checks.ts';

await t.test("kcp's built-in groups keep their order, and the rest get one that is always the same", async (t) => {
  const builtIn = ['', 'rbac.authorization.k8s.io', 'events.k8s.io', 'apiextensions.k8s.io'];
  const others = ['apis.kcp.io', 'tenancy.kcp.io', 'acme.example.com', 'gateway.networking.k8s.io'];
  for (const shuffled of fc.sample(fc.shuffledSubarray(others, { minLength: others.length }), {
    ...seeded,
    numRuns: 10,
  })) {
    const kinds = [...builtIn, ...shuffled].map((group) => ({ group, version: 'v1', resource: 'things' }));
    t.strictSame(
      inKcpOrder(kinds).map(({ group }) => group),
      [...builtIn, ...others],
    );
  }
});
