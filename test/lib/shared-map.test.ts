import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { mapChanges, SharedMap } from '../../lib/shared-map.ts';
import { seeded } from './kube/checks.ts';

// "Aa" and "BB" have the same hash, and so share a part.
const key = fc.oneof(fc.constantFrom('Aa', 'BB', 'AaAa', 'BBAa', ''), fc.nat(300).map(String));
const edits = fc.array(fc.array(fc.tuple(key, fc.option(fc.nat(3), { nil: undefined })), { maxLength: 30 }));

/** Each version beside the plain Map that it should equal. */
function versionsOf(steps: [string, number | undefined][][]) {
  const versions = [{ shared: SharedMap.empty as SharedMap<number>, plain: new Map<string, number>() }];
  for (const changes of steps) {
    const last = versions.at(-1)!;
    const plain = new Map(last.plain);
    for (const [name, value] of changes) {
      if (value === undefined) plain.delete(name);
      else plain.set(name, value);
    }
    versions.push({ shared: last.shared.with(changes), plain });
  }
  return versions;
}

await t.test('every version reads as a Map does, whatever came after it', async (t) => {
  const property = fc.property(edits, key, (steps, name) =>
    versionsOf(steps).every(
      ({ shared, plain }) =>
        isDeepStrictEqual(new Map(shared), plain) && shared.size === plain.size && shared.get(name) === plain.get(name),
    ),
  );
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('any two versions differ in just the keys that a full comparison finds', async (t) => {
  const property = fc.property(edits, fc.nat(), fc.nat(), (steps, first, second) => {
    const versions = versionsOf(steps);
    const [a, b] = [versions[first % versions.length]!, versions[second % versions.length]!];
    const keys = [...new Set([...a.plain.keys(), ...b.plain.keys()])];
    const differing = keys.filter((name) => a.plain.get(name) !== b.plain.get(name));
    return isDeepStrictEqual(a.shared.differences(b.shared).sort(), differing.sort());
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('mapping only the changes gives what mapping all gives, in any order of versions', async (t) => {
  const property = fc.property(edits, fc.array(fc.nat()), (steps, order) => {
    const versions = versionsOf(steps);
    const oddDoubled = mapChanges((value: number) => (value % 2 ? 2 * value : undefined));
    return order.every((choice) => {
      const { shared, plain } = versions[choice % versions.length]!;
      const expected = [...plain].flatMap(([name, value]) => (value % 2 ? [[name, 2 * value] as const] : []));
      return isDeepStrictEqual(new Map(oddDoubled(shared)), new Map(expected));
    });
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});
