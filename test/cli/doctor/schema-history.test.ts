// kcp swaps a schema at once, so there the doctor can only warn.
import t from 'tap';
import { API_EXPORTS, bind, createExport } from '../../support/exports.ts';
import { resourceSchemaManifest, widgets } from '../../support/kinds.ts';
import { kubectlOn } from '../../support/kubectl.ts';
import { backends, startWorld } from '../../support/world.ts';
import { doctor, finds } from './run-doctor.ts';

const skip = !backends.includes('kcp') && 'needs KCP_BIN or KCP_KUBECONFIG';

await t.test(
  'on kcp the doctor warns of a schema that drops a field, before and after the swap',
  { skip },
  async (t) => {
    const world = await startWorld(t, 'kcp', { tenants: 1 });
    const exported = await createExport(world, { kinds: [] });
    async function createSchema(revision: string, field: string) {
      const manifest = resourceSchemaManifest(widgets, revision);
      const spec = { type: 'object', properties: { [field]: { type: 'string' } } };
      manifest.spec.versions[0]!.schema = { type: 'object', properties: { spec } };
      await world.home.client.create('/apis/apis.kcp.io/v1alpha1/apiresourceschemas', manifest);
      const resources = [
        { group: widgets.group, name: 'widgets', schema: manifest.metadata.name, storage: { crd: {} } },
      ];
      return () => world.home.client.patch(`${API_EXPORTS}/widgets`, { spec: { resources } });
    }
    const runDoctor = () => doctor(world, exported.endpoint);
    await (await createSchema('v1', 'colour'))();
    await bind(world.tenants[0]!, { ...exported, kinds: [widgets] });

    const swap = await createSchema('v2', 'color');
    t.same(
      (await finds(t, runDoctor, [])).notes.map(({ text }) => text).filter((text) => text.includes('drop')),
      [
        'Pointing APIExport widgets at schema v2.widgets.example.wildgate.dev would drop the field spec.colour, and kcp would not hold that back.',
      ],
    );
    await swap();
    const headline = `schema-drops-data in ${world.home.path}: APIExport widgets, resource widgets.example.wildgate.dev`;
    const [finding] = (await finds(t, runDoctor, [headline])).findings;
    t.match(finding?.cause, 'drops the field spec.colour, which the earlier v1.widgets.example.wildgate.dev has.');
    await (await kubectlOn(t, world, world.kubeconfig))(finding!.snippet!.replace('kubectl ', ''));
    await finds(t, runDoctor, []);
  },
);
