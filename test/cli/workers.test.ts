import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'node:tls';
import t, { type Test } from 'tap';
import { Agent } from 'undici';
import { reservePort } from '../../cli/playground/ports.ts';
import { createGateway } from '../../index.ts';
import { clientConfig } from '../../server/client-config.ts';
import { State } from '../../server/state.ts';
import { Client } from '../support/client.ts';
import { kubeconfigFor, wildgateIn } from '../support/command.ts';
import { eventually, PATIENCE_MS } from '../support/eventually.ts';
import { rejectionOf } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';
import { CONFIG_MAPS, startScripted } from '../support/scripted.ts';

t.setTimeout(600_000);
const upstream = await startScripted(t, ['home', 'alpha']);
upstream.store('alpha').put({ name: 'fern' });
const wildgate = wildgateIn(t, upstream.dir);
const variables = { KUBECONFIG: upstream.kubeconfig };

/** The processes below `parent`. */
function childrenOf(parent: number): number[] {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).trim().split('\n');
  return rows.map((row) => row.trim().split(/\s+/).map(Number)).flatMap(([pid, ppid]) => (ppid === parent ? pid! : []));
}

/** Two workers on a fresh state folder, and a client of each: connections are dealt out in turn. */
async function serve(t: Test, line = '--workers 2', more = {}) {
  const stateDir = await scratchFolder(t);
  const gateway = await wildgate.serve(line, { ...variables, WILDGATE_STATE_DIR: stateDir, ...more });
  const file = join(stateDir, 'client.kubeconfig');
  await writeFile(file, await clientConfig(new State({ stateDir }), '/', {}));
  const clients = [Client.fromKubeconfig(file), Client.fromKubeconfig(file)] as const;
  t.teardown(() => Promise.all(clients.map((client) => client.close())));
  async function watchEach() {
    const watch = (client: Client) => client.watch(`${CONFIG_MAPS}?allowWatchBookmarks=true`);
    const watches = [await watch(clients[0]), await watch(clients[1])];
    await Promise.all(watches.map((each) => each.next(({ type }) => type === 'BOOKMARK')));
    return watches;
  }
  return { ...gateway, clients, watchEach, workers: childrenOf(gateway.pid) };
}

const linesOf = (log: string) =>
  log
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

async function scrape(client: Client): Promise<(series: string) => number> {
  const { body } = await client.request<string>('GET', '/metrics');
  return (series) =>
    Number(
      body
        .split('\n')
        .find((line) => line.startsWith(`${series} `))
        ?.slice(series.length),
    );
}

await t.test('by default no further process starts', async (t) => {
  const { pid, stop } = await wildgate.serve('', variables);
  t.same(childrenOf(pid), []);
  await stop();
});

await t.test('two workers', async (t) => {
  const config = join(upstream.dir, 'workers.yaml');
  await writeFile(config, 'workers: 2\nmaxWatchesPerCaller: 1\n');
  const { clients, workers, watchEach, url, stop } = await serve(t, `--config ${config}`);
  t.equal(workers.length, 2);
  t.equal(clients[0].target.url.replace(/\/$/, ''), url, 'share the port that the state folder names');
  // With one watch allowed in each, two prove that both serve, and under one CA and key.
  const watches = await watchEach();

  await t.test('give the same sum at /metrics, and count a member once', async (t) => {
    for (const client of [...clients, clients[0]]) await client.get(CONFIG_MAPS);
    const labels = 'endpoint="root",view="wildcard",verb="list"';
    for (const valueOf of await Promise.all([...clients, ...clients].map(scrape))) {
      t.equal(valueOf(`wildgate_requests_total{${labels},code="200"}`), 3);
      t.equal(valueOf(`wildgate_request_duration_seconds_bucket{le="+Inf",${labels}}`), 3);
      t.equal(valueOf('wildgate_open_streams{endpoint="root",type="watch"}'), 2);
      t.equal(valueOf('wildgate_members{endpoint="root",ready="True"}'), 2);
    }
  });

  await t.test('take up a changed traffic rule', async (t) => {
    await writeFile(config, 'traffic: {faults: [{name: all, match: {verbs: [list]}, percent: 100, status: 500}]}');
    for (const client of clients)
      t.ok(await eventually(async () => (await client.request('GET', CONFIG_MAPS)).status === 500));
  });

  await t.test('stop at SIGTERM after a last bookmark, and have logged whole lines and one address', async (t) => {
    const long = `/${'x'.repeat(30_000)}`;
    await Promise.all(Array.from({ length: 40 }, (_, n) => clients[n % 2]!.request('GET', long)));
    for (const { events } of watches) events.length = 0;
    const { code, stdout, stderr } = await stop();
    t.same({ code, stderr }, { code: 0, stderr: '' });
    for (const watch of watches) t.same([await watch.ended, watch.events.at(-1)?.type], ['finished', 'BOOKMARK']);
    const lines = linesOf(stdout);
    t.equal(lines.filter(({ path }) => path === long).length, 40);
    t.equal(lines.filter(({ msg }) => msg.startsWith('listening on')).length, 1);
  });
});

await t.test('Ctrl-C, which reaches every process, stops them as gracefully', async (t) => {
  const { pid, workers, watchEach, ended } = await serve(t, '', { WILDGATE_WORKERS: '2' });
  const watches = await watchEach();
  for (const each of [pid, ...workers]) process.kill(each, 'SIGINT');
  t.hasStrict(await ended, { code: 0, stderr: '' });
  t.same(await Promise.all(watches.map((watch) => watch.ended)), ['finished', 'finished']);
});

await t.test('a signal while the workers load is no failure', async (t) => {
  const { pid, stop } = wildgate.start('serve --workers 2 --listen 127.0.0.1:0', variables);
  await eventually(() => childrenOf(pid).length === 2);
  t.hasStrict(await stop(), { code: 0, stderr: '' });
});

await t.test('a worker that dies', async (t) => {
  const kubeconfig = join(upstream.dir, 'damaged.kubeconfig');
  await copyFile(upstream.kubeconfig, kubeconfig);
  const { pid, clients, workers, watchEach, output, ended } = await serve(t, '--workers 2', { KUBECONFIG: kubeconfig });
  const lists = 'wildgate_requests_total{endpoint="root",view="wildcard",verb="list",code="200"}';
  const durations = 'wildgate_request_duration_seconds_count{endpoint="root",view="wildcard",verb="list"}';
  const counted = async () => [lists, durations].map(await eventually(() => scrape(clients[0])));

  await t.test('is replaced, while the other serves and no counter falls', async (t) => {
    for (const client of clients) await client.get(CONFIG_MAPS);
    const watches = await watchEach();
    t.same(await counted(), [2, 2]);
    // Of two new connections, one is handed to the worker that will never take it.
    process.kill(workers[0]!, 'SIGSTOP');
    const { hostname: host, port } = new URL(clients[0].target.url);
    const handshakes = [0, 1].map(async () => {
      const socket = connect({ host, port: Number(port), ca: clients[0].target.ca });
      t.teardown(() => socket.destroy());
      return once(socket, 'secureConnect').then(
        () => 'served',
        () => 'closed',
      );
    });
    await Promise.race(handshakes);
    process.kill(workers[0]!, 'SIGKILL');
    const outcomes = await Promise.race([Promise.all(handshakes), delay(PATIENCE_MS, ['hung'], { ref: false })]);
    t.ok(!outcomes.includes('hung'), 'no connection is left hanging');
    await eventually(() => output.stdout.includes('replacing a worker'));
    t.same(await counted(), [2, 2]);
    await eventually(() => output.stdout.match(/listening on/g)?.length === 2);
    t.equal(childrenOf(pid).length, 2);
    t.same(
      watches.flatMap(({ end }) => end ?? []),
      ['broken'],
    );
    t.hasStrict(
      linesOf(output.stdout).find(({ msg }) => msg === 'replacing a worker'),
      { level: 'error', reason: `A worker (process ${workers[0]}) ended with SIGKILL` },
    );

    const fresh = [new Client(clients[0].target), new Client(clients[0].target)];
    t.teardown(() => Promise.all(fresh.map((client) => client.close())));
    for (const client of fresh) await client.get(CONFIG_MAPS);
    for (const client of fresh) t.same([lists, durations].map(await scrape(client)), [4, 4]);
  });

  await t.test('is given up when its replacements cannot start, and the command fails', async (t) => {
    await writeFile(kubeconfig, '{');
    process.kill(childrenOf(pid).find((child) => child !== workers[1])!, 'SIGKILL');
    const { code, stdout, stderr } = await ended;
    t.equal(code, 1);
    t.match(stderr, /^wildgate: A worker .* That makes 5 in a row, so the gateway has stopped\. .*damaged\.kubeconfig/);
    t.same(
      linesOf(stdout).flatMap(({ pauseMs }) => pauseMs ?? []),
      [250, 500, 1000, 2000],
    );
  });
});

await t.test('killing the primary leaves no worker, even one with lines still to log', async (t) => {
  const { pid, clients, stop } = await serve(t);
  const { target } = clients[0];
  // A stopped primary deals out no new connection.
  const client = new Client(target, new Agent({ connections: 1, connect: { ca: target.ca } }));
  t.teardown(() => client.close());
  await client.get(CONFIG_MAPS);
  process.kill(pid, 'SIGSTOP');
  // Until the pipe to the primary is full, and the worker waits for room in it.
  const isAnswered = () => client.request('GET', `/${'x'.repeat(30_000)}`).then(Boolean, () => false);
  while (await Promise.race([isAnswered(), delay(1000, false)]));
  // The workers hold the command's standard error, so it ends only when they have.
  t.equal((await stop('SIGKILL')).code, null);
});

await t.test("one worker holds the binder's Lease, and gives it back", async (t) => {
  let lease: { spec: { holderIdentity?: string } } | undefined;
  const server = createServer((request, response) => {
    const send = (code: number, body: object = {}) =>
      response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    if (!request.url?.includes('/leases')) return send(/^\/(version|readyz)/.test(request.url ?? '') ? 200 : 404);
    if (request.method === 'GET') return send(lease ? 200 : 404, lease);
    return void text(request).then((body) => {
      if (request.method === 'POST' && lease) return send(409);
      lease = JSON.parse(body);
      return send(200, lease);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const KUBECONFIG = join(upstream.dir, 'leases.kubeconfig');
  await writeFile(KUBECONFIG, kubeconfigFor(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));

  const { untilPrinted, output, stop } = await serve(t, '--workers 2 --manage-fleet', { KUBECONFIG });
  const [, identity] = await untilPrinted(/"identity":"([^"]+)".*holds its Lease/);
  t.equal(lease?.spec.holderIdentity, identity);
  t.equal(output.stdout.match(/holds its Lease/g)?.length, 1);
  t.equal((await stop()).code, 0);
  t.equal(lease?.spec.holderIdentity, undefined);
});

await t.test('a mistake gives one message', async (t) => {
  const { lock: busy } = await reservePort();
  const onlyServe = 'Only `wildgate serve` can run 2 workers. Set workers to 1 here.';
  const mistakes: [line: string, message: string][] = [
    [
      `serve --workers 2 --listen 127.0.0.1:${busy}`,
      `Cannot listen on 127.0.0.1:${busy}: another program has that port. Choose another address with --listen.`,
    ],
    ['serve --workers 8443', '--workers is not valid: Too big: expected number to be <=64.'],
    ['record capture.har --workers 2', onlyServe],
  ];
  for (const [line, message] of mistakes) {
    const { code, stdout, stderr } = await wildgate.run(line, variables);
    t.same({ code, stdout, lines: stderr.trim().split('\n').length }, { code: 1, stdout: '', lines: 1 }, line);
    t.equal(stderr, `wildgate: ${message}\n`);
  }
  t.equal(await rejectionOf(createGateway({ kubeconfig: upstream.kubeconfig, workers: 2 })), onlyServe);
});
