/** What reaches an object through the wildcard, and what comes back. The stage must serve Widgets and ConfigMaps. */
import type { Test } from 'tap';
import { Agent } from 'undici';
import { mediaTypes } from '../../lib/kube/body.ts';
import { readAll } from '../../upstream/message.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import { CLUSTER, CONFIG_MAPS, configMap, holds, refused, type Stage, within } from './stage.ts';

export const WIDGETS = collectionOf(widgets, 'default');

export const widget = (name: string, spec: object = {}, metadata: object = {}) => ({
  apiVersion: `${widgets.group}/v1`,
  kind: 'Widget',
  metadata: { name, ...metadata },
  spec,
});

export async function testObjects(t: Test, { wildcard, beta }: Stage): Promise<void> {
  await t.test('PUT and PATCH of the status land on the object', async (t) => {
    const created = await wildcard.create(WIDGETS, widget('reported'), within(beta));
    const path = `${WIDGETS}/reported/status`;
    const phase = async () => (await beta.client.get(`${WIDGETS}/reported`)).status?.phase;
    await wildcard.replace(path, { ...created, status: { phase: 'put' } });
    t.equal(await phase(), 'put');
    await wildcard.patch(path, { status: { phase: 'merged' } });
    t.equal(await phase(), 'merged');
    await wildcard.patch(path, [{ op: 'replace', path: '/status/phase', value: 'patched' }]);
    t.equal(await phase(), 'patched');
    await wildcard.apply(path, { ...widget('reported'), spec: undefined, status: { phase: 'applied' } });
    t.equal(await phase(), 'applied');
  });

  await t.test("a workspace's 422 arrives with its causes", async (t) => {
    const answer = await wildcard.request('POST', CONFIG_MAPS, { body: configMap('Not_A_Name'), ...within(beta) });
    refused(t, answer, 422, /is invalid/);
    t.hasStrict(answer.body, { reason: 'Invalid', details: { causes: [{ field: 'metadata.name' }] } });
  });

  await t.test("a workspace's warnings arrive", async (t) => {
    const body = { ...widget('odd'), surplus: true };
    const { headers } = await wildcard.request('POST', WIDGETS, { body, ...within(beta) });
    t.match(String(headers.warning), /unknown field/);
  });

  await t.test('a delete that is pinned to a UID keeps the options in its query', async (t) => {
    const path = `${CONFIG_MAPS}/optional`;
    await wildcard.create(CONFIG_MAPS, configMap('optional'), within(beta));
    await wildcard.delete(`${path}?dryRun=All`);
    await wildcard.delete(path, { body: { dryRun: ['All'] } });
    refused(t, await wildcard.request('DELETE', `${path}?propagationPolicy=Sideways`), 422, /Sideways/);
    refused(
      t,
      await wildcard.request('DELETE', `${path}?gracePeriodSeconds=soon`),
      400,
      'gracePeriodSeconds "soon" is not valid: it must be a whole number.',
    );
    refused(
      t,
      await wildcard.request('DELETE', `${path}?resourceVersion=1`),
      409,
      /ResourceVersion in the precondition/,
    );
    t.ok(await holds(beta, path), 'nothing was deleted so far');
    t.same((await wildcard.delete(`${path}?propagationPolicy=Orphan`)).metadata.finalizers, ['orphan']);
  });

  await t.test('64-bit integers survive in both directions', async (t) => {
    const { url, ca, token } = wildcard.target;
    const agent = new Agent({ connect: { ca } });
    t.teardown(() => agent.destroy());
    const textOf = async (method: string, path: string, type?: string, body?: string) => {
      const { origin, pathname } = new URL(url);
      const headers = { authorization: `Bearer ${token}`, 'content-type': type };
      return String(
        await readAll((await agent.request({ origin, path: pathname + path, method, headers, body })).body),
      );
    };
    const manifest = JSON.stringify(widget('big', { n: 0 }, { annotations: { [CLUSTER]: beta.id } }));
    const yaml = `apiVersion: ${widgets.group}/v1\nkind: Widget\nmetadata: {name: big}\nspec:\n  n: 0\n`;
    const big = `${WIDGETS}/big`;
    let n = 2n ** 63n - 1n;
    for (const [method, path, type, body] of [
      ['POST', WIDGETS, mediaTypes.json, manifest],
      ['PATCH', big, mediaTypes.mergePatch, '{"spec":{"n":0}}'],
      ['PATCH', big, mediaTypes.jsonPatch, '[{"op":"add","path":"/spec/n","value":0}]'],
      ['PATCH', `${big}?fieldManager=test&force=true`, mediaTypes.apply, yaml.replace(' n:', ' "n":')],
    ] as const) {
      n -= 2n;
      t.match(await textOf(method, path, type, body.replace(/(?<=: ?)0\b/, String(n))), `"n":${n}`, type);
    }
    for (const path of [big, WIDGETS]) t.match(await textOf('GET', path), `"n":${n}`, path);
  });
}
