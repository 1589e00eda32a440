import { readFile } from 'node:fs/promises';
import { UnsecuredJWT } from 'jose';
import tap from 'tap';
import { rule, workspaceAccess } from '../../auth/accounts.ts';
import { startIssuer } from '../../auth/issuer.ts';
import { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { bind, createExport } from '../../support/exports.ts';
import { createWorkspaceType } from '../../support/lifecycles.ts';
import { allow } from '../../support/rbac.ts';
import { createWhenServed, untilObject } from '../../support/workspace.ts';
import { configMapsIn, createConfigMap, exportOf, namesOf } from '../props.ts';
import { scenario } from '../stage.ts';

const MAPS = `${configMapsIn('default')}?labelSelector=contract`;

export const workspaceToken = scenario({
  name: 'workspace-token',
  title: "a token from a workspace's own issuer counts in that workspace, and nowhere else",
  tenants: 1,
  async prepare(world) {
    const { home, tenants, dir } = world;
    const issuer = await startIssuer(tap, dir);
    const { oidcIssuer: url, oidcCaFile } = issuer.config;
    const jwt = {
      issuer: { url, audiences: ['other'], certificateAuthority: await readFile(oidcCaFile, 'utf8') },
      claimMappings: { username: { claim: 'sub', prefix: '' }, groups: { claim: 'groups', prefix: '' } },
    };
    await createWhenServed(home.client, '/apis/tenancy.kcp.io/v1alpha1/workspaceauthenticationconfigurations', {
      apiVersion: 'tenancy.kcp.io/v1alpha1',
      kind: 'WorkspaceAuthenticationConfiguration',
      metadata: { name: 'own' },
      spec: { jwt: [jwt] },
    });
    const spec = { authenticationConfigurations: [{ name: 'own' }] };
    const own = await world.createTyped(await createWorkspaceType(world, { initializer: false, spec }));
    await bind(own, await createExport(world));
    await createConfigMap(own, 'own');

    // Another ann, whom kcp knows everywhere, may do anything in the other workspaces.
    const ann = { kind: 'User', name: 'ann' } as const;
    await allow(own, 'ann', ann, [
      workspaceAccess,
      rule('', 'configmaps', 'list'),
      rule('apis.kcp.io', 'apibindings', 'get'),
    ]);
    for (const other of [home, ...tenants]) await allow(other, 'ann', ann, [workspaceAccess, rule('*', '*')]);
    const token = await issuer.token('ann', { audience: 'other', claims: { groups: ['gardeners'] } });
    const direct = new Client({ url: own.client.target.url, ca: own.client.target.ca, token });
    tap.teardown(() => direct.close());
    await eventually(() => direct.get(MAPS));
    const slice = '/apis/apis.kcp.io/v1alpha1/apiexportendpointslices/widgets';
    const [endpoint] = (await untilObject(home.client, slice, ({ status }) => status?.endpoints)).status!.endpoints as {
      url: string;
    }[];
    const { status } = await direct.at(`${endpoint!.url}/clusters/${own.id}`).request('GET', '/apis');
    if (status !== 401) throw new Error(`kcp's virtual workspaces now answer such a token with ${status}.`);
    return token;
  },
  async play(t, { home, client, meanwhile }) {
    // A capture has no token, and a replay checks none.
    let token = new UnsecuredJWT().setIssuer('https://issuer.example').encode();
    await meanwhile(async (issued) => (token = issued));
    const ann = new Client({ ...(await client('/')).target, token });
    t.teardown(() => ann.close());
    const [own, other] = ['new0', 'alpha'].map((role) => home.replace('home', role));

    t.strictSame(namesOf((await ann.get(`/clusters/${own}${MAPS}`)).items), ['own']);
    await t.rejects(ann.get(`/clusters/${own}/api/v1/serviceaccounts`), /403.*User .{1,2}ann/, 'under its own RBAC');
    const elsewhere = [
      ...[other, home, '*'].map((workspace) => `/clusters/${workspace}`),
      ...[own, '*'].map((workspace) => `${exportOf(home)}/clusters/${workspace}`),
      `/services/apiresourceschema/${own}`,
      `/services/subtree/${home}/clusters/${own}`,
      '/flat',
    ];
    for (const path of [...elsewhere.map((prefix) => prefix + MAPS), '/metrics', '/console'])
      await t.rejects(ann.get(path), /401.*counts only under/, path);
  },
});
