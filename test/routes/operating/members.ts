import { join } from 'node:path';
import type { Test } from 'tap';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { eventually } from '../../support/eventually.ts';
import { startGateway } from '../../support/gateway.ts';
import { kubectlOn } from '../../support/kubectl.ts';
import { startRelay } from '../../support/relay.ts';
import { refused, type Stage, within } from '../stage.ts';

const MEMBERS = '/apis/wildgate.dev/v1alpha1/members';

const namesOf = (list) => list.items.map(({ metadata }) => metadata.name);

export async function listsMembers(t: Test, { world, gateway, endpoint, wildcard, alpha, beta }: Stage) {
  const both = [alpha.id, beta.id].sort();
  const list = await wildcard.get(MEMBERS);
  t.same([list.kind, namesOf(list)], ['MemberList', both]);

  const member = await wildcard.get(`${MEMBERS}/${alpha.id}`);
  t.match(member, {
    metadata: { labels: { role: 'canary' } },
    spec: { id: alpha.id, path: alpha.path, shard: world.backend === 'kcp' ? /^127\.0\.0\.1:/ : undefined },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  });
  t.notOk(member.spec.server, 'a provider is not told where its tenants are');

  t.same(namesOf(await wildcard.get(`${MEMBERS}?labelSelector=role%3Dcanary`)), [alpha.id]);
  t.same(namesOf(await wildcard.get(`${MEMBERS}?fieldSelector=metadata.name%3D${beta.id}`)), [beta.id]);
  t.same(namesOf(await wildcard.get(MEMBERS, within(beta))), [beta.id]);
  const first = await wildcard.get(`${MEMBERS}?limit=1`);
  const second = await wildcard.get(`${MEMBERS}?limit=1&continue=${String(first.metadata.continue)}`);
  t.same([...namesOf(first), ...namesOf(second), second.metadata.continue], [...both, undefined]);

  const scoped = await gateway.client(`${endpoint}/flat`, { workspaces: [beta.path] });
  t.same(namesOf(await scoped.get(MEMBERS)), [beta.id], 'a token sees only its own workspaces');
  refused(
    t,
    await scoped.request('GET', `${MEMBERS}/${alpha.id}`),
    404,
    `members.wildgate.dev "${alpha.id}" not found`,
  );
  refused(
    t,
    await wildcard.request('DELETE', `${MEMBERS}/${alpha.id}`),
    405,
    `DELETE is not supported on "${MEMBERS}/${alpha.id}".`,
  );

  const kubectl = await kubectlOn(t, world, await gateway.kubeconfig(`${endpoint}/flat`));
  t.match(await kubectl('explain member.spec'), /shard/);
}

export async function followsHealthAndJoins(t: Test, { world, alpha, beta }: Stage) {
  const relay = await startRelay(t, alpha.cluster.url);
  const kubeconfig = join(world.dir, 'members.kubeconfig');
  const clusters = [world.home.cluster, { ...alpha.cluster, url: relay.url }];
  await writeKubeconfig(kubeconfig, clusters);
  const gateway = await startGateway(t, world, { kubeconfig, manageFleet: false });
  const client = await gateway.client('/flat');

  const caData = Buffer.from(alpha.cluster.ca).toString('base64');
  t.same((await client.get(`${MEMBERS}/alpha`)).spec.server, { url: relay.url, caData }, 'the root tells URL and CA');

  const { metadata } = await client.get(MEMBERS);
  const kubectl = (await kubectlOn(t, world, await gateway.kubeconfig('/'))).start(t, 'get members -w');
  const prints = async (lines: RegExp) =>
    t.match(await eventually(() => lines.test(kubectl.output()) && kubectl.output()), lines);
  await prints(/NAME +PATH +READY +REASON\nalpha +alpha +True +Ready\nhome /);
  relay.cut();
  await prints(/alpha +alpha +False +Unavailable\n$/);
  relay.restore();
  await prints(/alpha +alpha +True +Ready\n$/);
  await writeKubeconfig(kubeconfig, [world.home.cluster, beta.cluster]);
  await prints(/beta +beta +True +Ready\n/);

  const resumed = await client.watch(`${MEMBERS}?resourceVersion=${metadata.resourceVersion}`);
  await resumed.next(({ type }) => type === 'DELETED');
  t.same(
    resumed.events.map(({ type, object }) => `${type} ${object.metadata.name}`),
    ['ADDED beta', 'DELETED alpha'],
  );
}
