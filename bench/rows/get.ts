import { join } from 'node:path';
import { Pool } from 'undici';
import { AdminClient } from '../../cli/playground/admin-client.ts';
import { exportEndpoint, installDemo } from '../../cli/playground/demo.ts';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { compareBuilds, startBuilds } from '../comparison.ts';
import { startGateway } from '../gateway.ts';
import { findFrontProxy, type Peer, startForwarder, startKubectlProxy, startNginx } from '../peers.ts';
import { realCluster } from '../real/clusters.ts';
import { untilEnd } from '../real/direct.ts';
import { interleave, median } from '../samples.ts';
import { cpuMicrosEach, type Program } from '../usage.ts';

/** A way to the object. */
interface Route {
  name: string;
  program: Program;
  isNode?: boolean;
  get(): Promise<unknown>;
  /** The same object without the proxy. */
  getDirectly?(): Promise<unknown>;
}

const protocols = ['HTTP/2', 'HTTP/1.1'] as const;
type Protocol = (typeof protocols)[number];

const inFlight = 8;
const fullSize = { warmUpRounds: 12, rounds: 5, ms: 900 };
const trialSize = { warmUpRounds: 1, rounds: 1, ms: 200 };
const kubectl = 'kubectl proxy';
const frontProxy = 'kcp-front-proxy';
const mostTimesKubectl = 1.15;
const pathIn = (namespace: string): string => `/api/v1/namespaces/${namespace}/configmaps/wildgate-bench`;

const configMap = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: {
    name: 'wildgate-bench',
    namespace: 'default',
    labels: { 'app.kubernetes.io/name': 'bench', 'app.kubernetes.io/managed-by': 'widget-controller' },
    annotations: { 'example.wildgate.dev/note': 'read by the benchmark' },
  },
  data: Object.fromEntries(Array.from({ length: 12 }, (_, index) => [`setting-${index}`, 'value '.repeat(14)])),
};

export const get: Benchmark = {
  name: 'get',
  title: 'A GET of 2 KB',
  upstream: 'a real kube-apiserver, and a real kcp for kcp-front-proxy',
  async run(bench) {
    const routes = await startRoutes(bench);
    const { rounds, warmUpRounds, ms } = bench.trial ? trialSize : fullSize;
    bench.progress('Warming up');
    // V8 takes some 20,000 requests to compile a request's code, and a native program none.
    await interleave(routes, warmUpRounds, (route) => load(route, route.isNode ? ms / 2 : ms / 20));
    bench.progress('Measuring latency');
    const beside = routes.filter((route) => 'getDirectly' in route);
    const latency = await interleave(beside, rounds, (route) => addedMillis(route, ms / 6));
    bench.progress('Measuring CPU');
    const cpu = await interleave(routes, rounds, (route) => cpuMicrosEach(route.program, () => load(route, ms)));
    return [...withTargets(figuresOf('CPU per GET', 'µs', cpu)), ...figuresOf('Added latency', 'ms', latency)];
  },
  compare,
};

/** A view's name, its path under the export, and the ConfigMap's namespace there. */
const views = [
  ['one member', '/clusters/alpha', 'default'],
  ['flat', '/flat', 'alpha--default'],
] as const;

async function startFleet(bench: Bench) {
  const signal = untilEnd(bench);
  const start = async (name: string) => ({ ...(await realCluster(bench, name)), path: name });
  const [home, alpha] = await Promise.all([start('home'), start('alpha')]);
  const upstream = join(bench.dir, 'upstream.kubeconfig');
  await writeKubeconfig(upstream, [home, alpha]);
  // Only one gateway's binder is elected. In a comparison it must be none of those that are measured.
  if (bench.against.length > 0) await startGateway(bench, upstream, ['--manage-fleet']);
  const gateways = await startBuilds(bench, upstream, ['--manage-fleet']);
  // The ConfigMap is read under the export's claim, so a grant and its selector are checked.
  await installDemo(home, [alpha], signal);
  await new AdminClient(alpha, signal).apply(configMap);
  const peersAt = (path: string): Promise<Peer[]> =>
    Promise.all(
      gateways.map(async (gateway) => ({
        program: gateway.process,
        endpoint: await gateway.endpoint(exportEndpoint(home) + path),
      })),
    );
  return { alpha, peersAt };
}

async function compare(bench: Bench): Promise<Figure[]> {
  const { peersAt } = await startFleet(bench);
  const figures: Figure[] = [];
  for (const [view, path, namespace] of views) {
    for (const protocol of protocols) {
      const samplers = (await peersAt(path)).map(async ({ program, endpoint }) => {
        const get = await getter(bench, endpoint, protocol, namespace);
        return () => cpuMicrosEach(program, () => load({ get }, 250));
      });
      figures.push(...(await compareBuilds(bench, `CPU per GET, ${view}, ${protocol}`, await Promise.all(samplers))));
    }
  }
  return figures;
}

async function startRoutes(bench: Bench): Promise<Route[]> {
  const { alpha, peersAt } = await startFleet(bench);
  const routes: Route[] = [];
  const add = async (name: string, { program, endpoint }: Peer, protocol: Protocol, namespace: string = 'default') => {
    const get = await getter(bench, endpoint, protocol, namespace);
    const isNode = name !== kubectl && name !== 'nginx';
    routes.push({ name, program, isNode, get, getDirectly: await getter(bench, alpha, protocol, 'default') });
  };
  for (const [view, path, namespace] of views) {
    for (const peer of await peersAt(path))
      for (const protocol of protocols) await add(`wildgate, ${view}, ${protocol}`, peer, protocol, namespace);
  }
  await add(kubectl, await startKubectlProxy(bench, alpha), 'HTTP/1.1');
  const forwarder = await startForwarder(bench, alpha);
  for (const protocol of protocols) await add(`bare Node forwarder, ${protocol}`, forwarder, protocol);
  const nginx = await startNginx(bench, alpha);
  if (nginx) await add('nginx', nginx, 'HTTP/1.1');
  else bench.progress('nginx is not on the PATH, so it is left out');

  const front = await findFrontProxy();
  if (front) {
    const send = sender(bench, front.endpoint);
    await send('PATCH', `${pathIn('default')}?fieldManager=wildgate-bench`, JSON.stringify(configMap));
    bench.defer(() => send('DELETE', pathIn('default')));
    routes.push({ name: frontProxy, program: front.program, get: () => send('GET', pathIn('default')) });
  }
  return routes;
}

function sender(bench: Bench, { url, token, ca, cert, key }: Peer['endpoint']) {
  const { origin, pathname } = new URL(url);
  const pool = new Pool(origin, { connect: { ca, cert, key } });
  bench.defer(() => pool.destroy());
  const always = { accept: 'application/json', authorization: token ? `Bearer ${token}` : undefined };
  return async (method: string, path: string, body?: string): Promise<string> => {
    const headers = body ? { ...always, 'content-type': 'application/apply-patch+yaml' } : always;
    const answer = await pool.request({ method, path: pathname.replace(/\/$/, '') + path, headers, body });
    const text = await answer.body.text();
    if (answer.statusCode >= 300) throw new Error(`${method} ${path} got ${answer.statusCode}: ${text}`);
    return text;
  };
}

/** Checks once that it gets the right object. */
async function getter(bench: Bench, endpoint: Peer['endpoint'], protocol: Protocol, namespace: string) {
  const path = pathIn(namespace);
  const [client, send] = [protocol === 'HTTP/2' ? new Client(endpoint) : undefined, sender(bench, endpoint)];
  bench.defer(() => client?.close());
  const get = (): Promise<unknown> => (client ? client.get(path) : send('GET', path));
  const text = String(await get());
  const { metadata } = JSON.parse(text) as typeof configMap;
  if (metadata.namespace !== namespace || text.length < 2000) throw new Error(`${endpoint.url} answered ${text}`);
  return get;
}

/** Gives the number of requests. */
async function load(route: Pick<Route, 'get'>, ms: number): Promise<number> {
  const end = performance.now() + ms;
  let requests = 0;
  const oneByOne = async (): Promise<void> => {
    for (; performance.now() < end; requests++) await route.get();
  };
  await Promise.all(Array.from({ length: inFlight }, oneByOne));
  return requests;
}

/** Takes turns between the route and the server itself, with one request in flight. */
async function addedMillis(route: Route, ms: number): Promise<number> {
  const time = async (get: () => unknown): Promise<number> => {
    const started = performance.now();
    await get();
    return performance.now() - started;
  };
  const [through, direct]: [number[], number[]] = [[], []];
  for (const end = performance.now() + ms; performance.now() < end; ) {
    through.push(await time(() => route.get()));
    direct.push(await time(() => route.getDirectly?.()));
  }
  return median(through) - median(direct);
}

const figuresOf = (measure: string, unit: string, results: { subject: Route; samples: number[] }[]): Figure[] =>
  results.map(({ subject, samples }) => ({ measure, subject: subject.name, unit, samples }));

/** The gateway is held to kcp-front-proxy only in a run that has measured one. */
function withTargets(figures: Figure[]): Figure[] {
  const [ofKubectl, ofFrontProxy] = [kubectl, frontProxy].map((name) =>
    figures.find(({ subject }) => subject === name),
  );
  return figures.map((figure) => {
    if (!figure.subject.startsWith('wildgate') || !ofKubectl) return figure;
    const times = (other: Figure): number => median(figure.samples) / median(other.samples);
    const parts = [`at most ${mostTimesKubectl} × ${kubectl}: ${times(ofKubectl).toFixed(2)} ×`];
    if (ofFrontProxy) parts.push(`below ${frontProxy}: ${times(ofFrontProxy).toFixed(2)} ×`);
    const isMet = times(ofKubectl) <= mostTimesKubectl && (!ofFrontProxy || times(ofFrontProxy) < 1);
    return { ...figure, target: { text: parts.join('; '), isMet } };
  });
}
