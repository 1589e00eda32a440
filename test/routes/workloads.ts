/** Real kubectl and a real API server, with a Node whose kubelet is the test's. */
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { kubectlOn } from '../support/kubectl.ts';
import { startKubelet } from './kubelet.ts';
import { CLUSTER_HEADER, refused, type Stage } from './stage.ts';
import { declined, PROTOCOLS } from './upgrades.ts';

const PODS = '/api/v1/namespaces/default/pods';

export async function testWorkloads(t: Test, { world, gateway, wildcard, beta }: Stage): Promise<void> {
  const kubelet = await startKubelet(t);
  await beta.client.create('/api/v1/nodes', {
    metadata: { name: 'node' },
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: kubelet.port } },
    },
  });
  const containers = [{ name: 'main', image: 'none' }];
  await beta.client.create(PODS, { metadata: { name: 'pod' }, spec: { nodeName: 'node', containers } });
  await beta.client.patch(`${PODS}/pod/status`, { status: { phase: 'Running' } });
  const kubeconfig = await gateway.kubeconfig('/clusters/*', { as: 'root', asGroups: ['system:masters'] });
  const allClosed = () => eventually(() => kubelet.open.size === 0);

  for (const [protocol, method] of [
    ['WebSocket', 'GET'],
    ['SPDY', 'POST'],
  ]) {
    const flag = String(protocol === 'WebSocket');
    const variables = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: flag, KUBECTL_PORT_FORWARD_WEBSOCKETS: flag };
    const kubectl = await kubectlOn(t, world, kubeconfig, variables);
    const tunnelled = (subresource: string) =>
      gateway.logs.findLast((line) => line.subresource === subresource && line.code === 101);

    await t.test(`kubectl exec works over ${protocol}`, async (t) => {
      const input = { text: 'x'.repeat(200_000) };
      t.equal(await kubectl('exec -i pod -- cat -u', input), `cat -u: ${JSON.stringify(input)}`);
      t.hasStrict(tunnelled('exec'), { method, workspace: beta.id });
      await allClosed();
    });

    await t.test(`kubectl port-forward works over ${protocol}`, async (t) => {
      const { output } = kubectl.start(t, 'port-forward --address=127.0.0.1 pod :80');
      const [, port] = await eventually(() => /127\.0\.0\.1:(\d+)/.exec(output()));
      const socket = connect(Number(port), '127.0.0.1');
      t.teardown(() => socket.destroy());
      socket.write('ping');
      t.equal(String(await once(socket, 'data')), 'ping');
      t.hasStrict(tunnelled('portforward'), { method });
    });
    await allClosed();
  }

  await t.test('kubectl logs reads a log, and follows one', async (t) => {
    const kubectl = await kubectlOn(t, world, kubeconfig);
    t.equal(await kubectl('logs pod'), 'the whole log\n');
    const { output } = kubectl.start(t, 'logs -f pod');
    t.equal(await eventually(output), 'a line of the log\n');
  });
  await allClosed();

  // An API server proxies to no loopback address, so a workload's own answers are tested against a scripted one.
  await t.test("the proxy subresource reaches the Node's API server, and relays its answer", async (t) => {
    const answer = await wildcard.request('GET', '/api/v1/nodes/node/proxy/healthz');
    refused(t, answer, 400, /address not allowed/);
    t.equal(answer.headers[CLUSTER_HEADER], beta.id);
  });

  await t.test('a declined upgrade is a Status, and its connection is closed', async (t) => {
    const member = wildcard.at(`/clusters/${beta.id}`);
    for (const protocol of PROTOCOLS) {
      const ask = (path: string) => declined(member, protocol, `${PODS}/${path}`);
      refused(t, await ask('none/exec?command=ls&stdout=true'), 404, 'pods "none" not found', protocol);
      refused(t, await ask('pod/exec?command=ls&stdout=true&container=other'), 400, /container other/, protocol);
    }
    t.equal(kubelet.open.size, 0);
  });

  await t.test('no credential has reached the workload', async (t) => {
    const names = kubelet.seen.flatMap((headers) => Object.keys(headers));
    t.ok(names.includes('upgrade'));
    t.same(
      names.filter((name) => /^(authorization|cookie|impersonate-|x-remote-)/.test(name)),
      [],
    );
    t.notMatch(JSON.stringify(kubelet.seen), new RegExp(`eyJ|${beta.cluster!.token}`));
  });
}
