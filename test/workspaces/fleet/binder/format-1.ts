/** Clusters as a release with format 1 of the fleet's CRDs left them. */
import { readFileSync } from 'node:fs';
import type { Test } from 'tap';
import { parse } from 'yaml';
import { formatVersion } from '../../../../workspaces/fleet/binder/crds/definition.ts';
import { eventually } from '../../../support/eventually.ts';
import { API_BINDINGS } from '../../../support/exports.ts';
import type { KubeObject } from '../../../support/objects.ts';
import { allow, FLEET_MEMBERS } from '../../../support/rbac.ts';
import { createWhenServed, untilObject, type Workspace } from '../../../support/workspace.ts';
import { CRDS, startBinder, untilTrue, upstreamOf } from './rig.ts';

const read = (name: string) =>
  readFileSync(new URL(import.meta.resolve(`#package/test/workspaces/fleet/binder/format-1/${name}.yaml`)), 'utf8');

/** Without what the API server changes at each write. */
const content = ({ metadata, ...rest }: KubeObject) => ({
  ...rest,
  metadata: { ...metadata, resourceVersion: undefined, managedFields: undefined },
});

export async function upgradeFromFormat1(t: Test, home: Workspace, alpha: Workspace) {
  const crds: KubeObject[] = parse(read('crds'));
  await Promise.all([home, alpha].flatMap(({ client }) => crds.map((crd) => client.create(CRDS, crd))));
  const rights = { apiGroups: ['*'], resources: ['apiexports', 'workspacetypes'], verbs: ['bind', 'use'] };
  await allow(home, 'format-1', FLEET_MEMBERS, [{ ...rights, resourceNames: ['widgets', 'tenant'] }]);

  const uids = new Map<string, string>();
  const restored: { workspace: Workspace; path: string; object: KubeObject }[] = [];
  for (const workspace of [home, alpha]) {
    for (const saved of parse(read(workspace.id)) as { path: string; object: KubeObject }[]) {
      const text = JSON.stringify(saved.object).replace(/[0-9a-f-]{36}(?=")/g, (uid) => uids.get(uid) ?? uid);
      const { status, metadata, ...fields } = JSON.parse(text) as KubeObject;
      const body = { ...fields, metadata: { ...metadata, uid: undefined } };
      let object = await createWhenServed(workspace.client, saved.path, body);
      const path = `${saved.path}/${metadata.name}`;
      if (status) object = await workspace.client.replace(`${path}/status`, { ...object, status });
      if (metadata.uid) uids.set(metadata.uid, object.metadata.uid!);
      if (saved.path === CRDS) object = await untilTrue(workspace, path, 'Established');
      t.same(object.spec, fields.spec, `${path} is restored`);
      restored.push({ workspace, path, object });
    }
  }

  const binder = startBinder(t, await Promise.all([upstreamOf(home), upstreamOf(alpha)]));
  for (const { client } of [home, alpha]) {
    for (const { metadata } of crds) {
      const isUpgraded = (crd: KubeObject) =>
        crd.metadata.annotations?.['wildgate.dev/format-version'] === String(formatVersion);
      await untilObject(client, `${CRDS}/${metadata.name}`, isUpgraded);
    }
  }
  // A write prunes an object to the new schema, and validates it.
  for (const { workspace, path, object } of restored) {
    const written = await workspace.client.patch(path, { metadata: { labels: { written: 'again' } } });
    const labels = { ...object.metadata.labels, written: 'again' };
    t.same(content(written), content({ ...object, metadata: { ...object.metadata, labels } }), `${path} is whole`);
  }

  const claim = { resource: 'pods/eviction', resourceNames: ['web'], verbs: ['create'], selector: { matchAll: true } };
  const patch = [{ op: 'add', path: '/spec/permissionClaims/-', value: { ...claim, state: 'Rejected' } }];
  const answers = (await eventually(() => alpha.client.patch(`${API_BINDINGS}/widgets`, patch))).spec?.permissionClaims;
  t.same(
    (answers as object[]).at(-1),
    { ...claim, state: 'Rejected', group: '', identityHash: '' },
    'and takes the new fields',
  );
  await binder.stop();
}
