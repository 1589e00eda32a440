/** Every kind of caller, on every endpoint, in every view, with every verb. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { createAuthority, issueClient } from '../../server/certificates.ts';
import { Client, Refusal, type Target } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { beginInitializing, createWorkspaceType } from '../support/lifecycles.ts';
import { allow, type Rule } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld, type World } from '../support/world.ts';
import { configMap, MAPS } from '../workspaces/tenants.ts';
import { accountToken, GATEWAY_ACCOUNT, rule, underRbac, workspaceAccess } from './accounts.ts';
import { startIssuer } from './issuer.ts';
import { execPath, runPod, upgrade } from './tunnels.ts';

const READS = ['get', 'list', 'watch', 'watch by WebSocket'];
const WRITES = ['create', 'update', 'patch', 'delete', 'deletecollection'];
const TUNNELS = ['exec by WebSocket', 'exec by SPDY'];
const ALL = [...READS, ...WRITES, ...TUNNELS];

type Service = 'root' | 'export' | 'initializing' | 'terminating';
const everywhere = (verbs: string[]) => ({ root: verbs, export: verbs, initializing: verbs, terminating: verbs });

/** The verbs that are allowed, in each view alike. A claim grants no tunnel, and a lifecycle's right is all or nothing. */
const ALLOWED: Record<'writer' | 'reader' | 'readOnly' | 'stranger', Record<Service, string[]>> = {
  writer: { ...everywhere(ALL), export: [...READS, ...WRITES] },
  reader: { ...everywhere(READS), initializing: [], terminating: [] },
  readOnly: everywhere(READS),
  stranger: everywhere([]),
};

type Caller = [who: string, role: keyof typeof ALLOWED, credentials: Omit<Target, 'url'>];

/** One view of one workspace, which holds a ConfigMap and a Pod called `name`. */
interface Cell {
  client: Client;
  prefix: string;
  namespace: string;
  name: string;
  /** For the requests that the wildcard cannot place by a name. */
  chosen: Record<string, string>;
}

/** The status of a request, but 403 for a list or a watch that leaves the object out. */
async function attempt(verb: string, { client, prefix, namespace, name, chosen }: Cell) {
  const maps = `${prefix}/api/v1/namespaces/${namespace}/configmaps`;
  const only = `${maps}?fieldSelector=metadata.name%3D${name}`;
  const streamed = `${only}&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true`;
  const send = async (method: string, path: string, body?: object, headers = {}) =>
    (await client.request(method, `${path}?dryRun=All`, { body, headers })).status;
  switch (verb) {
    case 'get':
      return send('GET', `${maps}/${name}`);
    case 'create':
      return send('POST', maps, configMap('new'), chosen);
    case 'update':
      return send('PUT', `${maps}/${name}`, configMap(name));
    case 'patch':
      return send('PATCH', `${maps}/${name}`, {}, { 'content-type': 'application/merge-patch+json' });
    case 'delete':
      return send('DELETE', `${maps}/${name}`);
    case 'deletecollection':
      return send('DELETE', maps, undefined, chosen);
    case 'list': {
      const { status, body } = await client.request('GET', only);
      return body.items?.length === 0 ? 403 : status;
    }
    case 'watch':
      try {
        const watch = await client.watch(streamed);
        const first = await watch.next().catch(() => undefined);
        watch.close();
        return first?.type === 'ADDED' ? 200 : 403;
      } catch (error) {
        return error instanceof Refusal ? error.status : Promise.reject(error);
      }
    case 'watch by WebSocket': {
      const { status, socket } = await upgrade(client, `${streamed}&watch=true`, 'websocket');
      for await (const frame of socket ?? []) return String(frame).includes('ADDED') ? 101 : 403;
      return status;
    }
    default: {
      const protocol = verb.endsWith('SPDY') ? 'spdy' : 'websocket';
      const { status, socket } = await upgrade(client, prefix + execPath(name, namespace), protocol);
      socket?.destroy();
      return status;
    }
  }
}

/** Gives a role to its group, to that group of the OIDC issuer, and to home's service account of that name. */
async function giveRole({ backend, home, tenants }: World, role: string, inHome: Rule[], content: Rule[]) {
  const give = async (workspace: Workspace, rules: Rule[]) => {
    const account = `${workspace === home ? '' : 'wildgate:home:'}system:serviceaccount:default:${role}`;
    await allow(workspace, role, { kind: 'Group', name: role }, rules);
    await allow(workspace, `${role}-oidc`, { kind: 'Group', name: `oidc:${role}` }, rules);
    await allow(workspace, `${role}-account`, { kind: 'User', name: account }, rules);
  };
  await give(home, backend === 'kcp' ? [workspaceAccess, ...inHome, ...content] : inHome);
  if (backend === 'fleet') await give(tenants[0]!, content);
}

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const content = [rule('', 'configmaps pods pods/exec')];
    const world = await underRbac(await startWorld(t, backend), {
      serves: ['exports', 'lifecycles'],
      shared: ['upstream-tokens', 'impersonation'],
      content,
    });
    const { home, dir } = world;
    const alpha = world.tenants[0]!;
    const issuer = await startIssuer(t, dir);
    const authority = await createAuthority('clients');
    const clientCaFile = join(dir, 'clients.crt');
    await writeFile(clientCaFile, authority.cert);
    const gateway = await startGateway(t, world, { ...issuer.config, clientCaFile });

    const onExports = (verbs: string) => rule('apis.kcp.io', 'apiexports/content', verbs);
    const onTypes = rule('tenancy.kcp.io', 'workspacetypes', 'initialize terminate');
    await giveRole(world, 'writer', [onExports('*'), onTypes], content);
    await giveRole(world, 'reader', [onExports('get list watch')], [rule('', 'configmaps pods', 'get list watch')]);
    if (backend === 'kcp') await allow(home, 'content', GATEWAY_ACCOUNT, content);

    const claims = [{ resource: 'configmaps' }, ...(backend === 'fleet' ? [{ resource: 'pods' }] : [])];
    const exported = await createExport(world, { kinds: [], claims });
    await bind(alpha, exported);
    const starting = await createWorkspaceType(world, { name: 'starting' });
    const places: [Service, string, Workspace][] = [
      ['root', '', backend === 'kcp' ? home : alpha],
      ['export', exported.endpoint, alpha],
      ['initializing', starting.initializing, await beginInitializing(world, starting)],
    ];
    // kcp empties a terminating workspace within seconds, and has no Pods.
    if (backend === 'fleet') {
      const ending = await createWorkspaceType(world, { name: 'ending', initializer: false, terminator: true });
      const workspace = await beginInitializing(world, ending);
      await workspace.beginDeleting();
      places.push(['terminating', ending.terminating, workspace]);
    }
    const verbs = backend === 'fleet' ? ALL : [...READS, ...WRITES];

    const { ca } = (await gateway.client('/')).target;
    const tokenFor = async (...given: Parameters<typeof gateway.client>) => ({
      token: (await gateway.client(...given)).target.token,
    });
    const callersOf = async (endpoint: string): Promise<Caller[]> => {
      const path = endpoint || '/';
      const users = (['writer', 'reader', 'stranger'] as const).map(async (role) => {
        const credentials = {
          'a token with --as': await tokenFor(path, { as: 'ann', asGroups: [role] }),
          OIDC: { token: await issuer.token('ann', { claims: { groups: [role] } }) },
          'a certificate': await issueClient(authority, 'ann', [role]),
          'an upstream token': { token: await accountToken(home, role) },
        };
        return Object.entries(credentials).map(([kind, given]): Caller => [`a ${role} by ${kind}`, role, given]);
      });
      return [
        ['a token', 'writer', await tokenFor(path)],
        ['a read-only token', 'readOnly', await tokenFor(path, { readOnly: true })],
        ['a token for another path', 'stranger', await tokenFor(`/services/apiexport/${home.id}/other`)],
        ['a token for another workspace', 'stranger', await tokenFor(path, { workspaces: ['other'] })],
        ['nobody', 'stranger', {}],
        ['nobody with a made-up token', 'stranger', { token: 'made-up' }],
        ...(await Promise.all(users)).flat(),
      ];
    };

    for (const [service, endpoint, workspace] of places) {
      await t.test(service, async (t) => {
        await workspace.client.create(MAPS, configMap(service));
        if (backend === 'fleet') await runPod(t, workspace, service);
        const own = await gateway.client(`${endpoint}/clusters/${workspace.id}`);
        await eventually(() => own.get(`${MAPS}/${service}`));
        const views = {
          member: { prefix: `${endpoint}/clusters/${workspace.id}` },
          wildcard: { prefix: `${endpoint}/clusters/*`, chosen: { 'x-kubernetes-cluster': workspace.id } },
          flat: { prefix: `${endpoint}/flat`, ...(workspace !== home && { namespace: `${workspace.id}--default` }) },
        };

        for (const [who, role, credentials] of await callersOf(endpoint)) {
          const client = new Client({ url: gateway.url, ca, ...credentials });
          const refusal = who.startsWith('nobody') ? 401 : 403;
          const row = Object.entries(views).flatMap(([view, place]) =>
            verbs.map(async (verb) => {
              const cell = { client, namespace: 'default', name: service, chosen: {}, ...place };
              const status = await attempt(verb, cell);
              const allowed = ALLOWED[role][service].includes(verb);
              return (allowed ? Number(status) < 300 : status === refusal) ? [] : `${view} ${verb}: ${status}`;
            }),
          );
          t.same(
            (await Promise.all(row)).flat(),
            [],
            `${who} may ${ALLOWED[role][service].join(', ') || 'do nothing'}`,
          );
          await client.close();
        }
      });
    }
  });
}
