/** Starts and stops the whole playground: workspaces, the gateway, an export and its controller. */
import { join } from 'node:path';
import { destination } from 'pino';
import { parse } from 'yaml';
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { createGateway, type Gateway } from '../../server/gateway.ts';
import { findBinaries, findKcp, findOnPath } from './binaries.ts';
import { describeExit, logTail, startChild } from './child.ts';
import { exportEndpoint, installDemo, untilPainted } from './demo.ts';
import { type PlaygroundFolder, lockFolder } from './folder.ts';
import { type NamedServerAccess, writeKubeconfig } from './kubeconfig.ts';
import { type StartOptions, startFleet, startKcpWorkspaces } from './workspaces.ts';

export interface PlaygroundOptions {
  dir: string;
  /** Home, then the tenants. */
  names: string[];
  kcp: boolean;
  /** Node's arguments for the example controller, which gets its kubeconfig in KUBECONFIG. */
  controller: string[];
  progress: (line: string) => void;
  ready: (playground: Playground) => void;
  signal: AbortSignal;
}

export interface Playground {
  url: string;
  /** A link that signs in to the console. */
  console: string;
  /** Its contexts are the export's `wildcard` and `flat` views, and each workspace by name. */
  kubeconfig: string;
  /** The command that runs kubectl: its name if it is on PATH, or else its path. */
  kubectl: string;
  /** The folder with the logs. */
  data: string;
}

const TOKEN_TTL_SECONDS = 365 * 24 * 3600;

/** Runs until `signal` aborts. Rejects with a message for the user if a part fails. Either way, nothing is left running. */
export async function runPlayground(options: PlaygroundOptions): Promise<void> {
  const folder = await lockFolder(options.dir);
  const running = new Lifetime(options.signal);
  const stops: (() => Promise<unknown>)[] = [() => folder.release()];
  try {
    options.ready(await start(options, folder, running, (step) => stops.unshift(step)));
    await aborted(running.signal);
    running.signal.throwIfAborted();
  } catch (error) {
    if (!options.signal.aborted) throw new Error(messageOf(running.signal.reason ?? error), { cause: error });
  } finally {
    running.end();
    for (const stop of stops) await stop();
  }
}

async function start(
  { names, kcp, controller, progress }: PlaygroundOptions,
  { kubeconfig, data }: PlaygroundFolder,
  running: Lifetime,
  onStop: StartOptions['onStop'],
): Promise<Playground> {
  const { signal } = running;
  const startOptions = { dir: data, signal, onStop };
  const kcpBinary = kcp && findKcp();
  const binaries = await findBinaries({ progress, signal });
  progress(`Starting ${kcp ? 'kcp with workspaces' : 'clusters'} ${names.join(', ')}...`);
  const [home, ...tenants] = await (kcpBinary
    ? startKcpWorkspaces(names, kcpBinary, startOptions)
    : startFleet(names, binaries, startOptions));
  if (!home) throw new Error('A playground needs at least one workspace.');

  progress('Starting the gateway, the Widget export and its controller...');
  const gateway = await startGateway([home, ...tenants], !kcp, data);
  onStop(() => gateway.close());
  const wildcard = await accessThroughGateway(gateway, 'wildcard', `${exportEndpoint(home)}/clusters/*`);
  const flat = await accessThroughGateway(gateway, 'flat', `${exportEndpoint(home)}/flat`);
  const members = await Promise.all(
    [home, ...tenants].map(({ name, path }) => accessThroughGateway(gateway, name, `/clusters/${path}`)),
  );
  await writeKubeconfig(kubeconfig, [wildcard, flat, ...members]);

  onStop(await startController(controller, flat, data, running));
  await installDemo(home, tenants, signal);
  await untilPainted(wildcard, tenants.length, signal);
  const link = await gateway.kubeconfig('/', { name: 'console', readOnly: true, format: 'console' });
  return {
    url: gateway.url,
    console: link.trim(),
    kubeconfig,
    kubectl: findOnPath('kubectl') ? 'kubectl' : binaries.kubectl,
    data,
  };
}

/** Starts the gateway on its default port if that is free, and otherwise on any. */
async function startGateway(workspaces: NamedServerAccess[], manageFleet: boolean, data: string): Promise<Gateway> {
  const kubeconfig = join(data, 'upstream.kubeconfig');
  await writeKubeconfig(kubeconfig, workspaces);
  const config = { kubeconfig, manageFleet, stateDir: join(data, 'state') };
  const logs = destination(join(data, 'gateway.log'));
  return createGateway(config, { logs }).catch(() => createGateway({ ...config, listen: '127.0.0.1:0' }, { logs }));
}

async function accessThroughGateway(gateway: Gateway, name: string, path: string): Promise<NamedServerAccess> {
  const { clusters, users } = parse(await gateway.kubeconfig(path, { name, ttlSeconds: TOKEN_TTL_SECONDS })) as {
    clusters: [{ cluster: Record<'server' | 'certificate-authority-data', string> }];
    users: [{ user: { token: string } }];
  };
  const { server: url, 'certificate-authority-data': ca } = clusters[0].cluster;
  return { name, url, ca: Buffer.from(ca, 'base64').toString(), token: users[0].user.token };
}

/** Starts the example controller, and returns a function that stops it. If it exits by itself, `running` ends. */
async function startController(
  args: string[],
  view: NamedServerAccess,
  data: string,
  running: Lifetime,
): Promise<() => Promise<void>> {
  const kubeconfig = join(data, 'controller.kubeconfig');
  await writeKubeconfig(kubeconfig, [view]);
  const child = startChild(process.execPath, args, {
    title: 'The example controller',
    log: join(data, 'controller.log'),
    env: { ...process.env, KUBECONFIG: kubeconfig },
  });
  void child.exited.then(async (exit) =>
    running.end(
      new Error(`${child.title} ${describeExit(exit)}. Its log, ${child.log}, ends: ${await logTail(child)}.`),
    ),
  );
  return () => child.kill();
}
