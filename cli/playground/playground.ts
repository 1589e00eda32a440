/** Starts and stops the whole playground: workspaces, the gateway, an export and its controller. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { destination } from 'pino';
import { parse } from 'yaml';
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { createGateway, type Gateway } from '../../server/gateway.ts';
import { consoleDoctor } from '../console-doctor.ts';
import { findBinaries, findKcp, findOnPath } from './binaries.ts';
import { describeExit, logTail, startChild } from './child.ts';
import { exportEndpoint, installDemo, installWebhook, untilPainted } from './demo.ts';
import { lockFolder, type PlaygroundFolder } from './folder.ts';
import { type NamedServerAccess, writeKubeconfig } from './kubeconfig.ts';
import { reservePort } from './ports.ts';
import { startFleet, startKcpWorkspaces, type StartOptions } from './workspaces.ts';

export interface PlaygroundOptions {
  dir: string;
  /** Home, then the tenants. */
  names: string[];
  kcp: boolean;
  /** Node's arguments for `wildgate example`. */
  example: string[];
  progress: (line: string) => void;
  ready: (playground: Playground) => void;
  signal: AbortSignal;
}

export interface Playground {
  url: string;
  /** What the first tenant was told when it asked for a Widget that the webhook does not allow. */
  refusal: string;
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
  { names, kcp, example, progress }: PlaygroundOptions,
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

  const KUBECONFIG = join(data, 'controller.kubeconfig');
  await writeKubeconfig(KUBECONFIG, [flat]);
  onStop(startExample('controller', [...example, 'widget'], { KUBECONFIG }, data, running));
  const webhook = await startWebhook(example, startOptions, running);
  await installDemo(home, tenants, signal);
  await untilPainted(wildcard, tenants.length, signal);
  const refusal = await installWebhook(home, tenants[0] ?? home, webhook, signal);
  const link = await gateway.kubeconfig('/', { name: 'console', readOnly: true, format: 'console' });
  return {
    url: gateway.url,
    refusal,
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
  const options = { logs: destination(join(data, 'gateway.log')), doctor: consoleDoctor };
  return createGateway(config, options).catch(() => createGateway({ ...config, listen: '127.0.0.1:0' }, options));
}

async function accessThroughGateway(gateway: Gateway, name: string, path: string): Promise<NamedServerAccess> {
  const { clusters, users } = parse(
    await gateway.kubeconfig(path, { name, strict: true, ttlSeconds: TOKEN_TTL_SECONDS }),
  ) as {
    clusters: [{ cluster: Record<'server' | 'certificate-authority-data', string> }];
    users: [{ user: { token: string } }];
  };
  const { server: url, 'certificate-authority-data': ca } = clusters[0].cluster;
  return { name, url, ca: Buffer.from(ca, 'base64').toString(), token: users[0].user.token };
}

/** Starts the webhook with a certificate of its own. */
async function startWebhook(
  example: string[],
  { dir, onStop }: StartOptions,
  running: Lifetime,
): Promise<{ url: string; ca: string }> {
  const [authority, reserved] = await Promise.all([createAuthority('widget webhook'), reservePort()]);
  onStop(async () => reserved.release());
  const { cert, key } = await issueServing(authority, ['127.0.0.1']);
  await Promise.all([writeFile(join(dir, 'tls.crt'), cert), writeFile(join(dir, 'tls.key'), key, { mode: 0o600 })]);
  const env = { WEBHOOK_CERT_DIR: dir, WEBHOOK_PORT: String(reserved.port) };
  onStop(startExample('webhook', [...example, 'widget-webhook'], env, dir, running));
  return { url: `https://127.0.0.1:${reserved.port}`, ca: authority.cert };
}

/** Starts a part of the example, and returns a function that stops it. If it exits by itself, `running` ends. */
function startExample(
  part: 'controller' | 'webhook',
  args: string[],
  env: Record<string, string>,
  data: string,
  running: Lifetime,
): () => Promise<void> {
  const child = startChild(process.execPath, args, {
    title: `The example ${part}`,
    log: join(data, `${part}.log`),
    env: { ...process.env, ...env },
  });
  void child.exited.then(async (exit) =>
    running.end(
      new Error(`${child.title} ${describeExit(exit)}. Its log, ${child.log}, ends: ${await logTail(child)}.`),
    ),
  );
  return () => child.kill();
}
