/** Starts a gateway that records its upstream traffic, or one that replays such a capture with no upstream. */
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseSettings } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import { SettingsError } from '../config/settings-error.ts';
import { systemClock } from '../lib/async/clock.ts';
import type { Live } from '../lib/async/live.ts';
import { defaultContext, kubeconfigSource, loadKubeconfig } from '../upstream/kubeconfig.ts';
import type { CaptureSetup } from '../upstream/recording/capture.ts';
import { CaptureFile } from '../upstream/recording/capture-file.ts';
import { formatCapture, readCapture } from '../upstream/recording/har.ts';
import { Recorder } from '../upstream/recording/recorder.ts';
import { Replayer, type ReplayReport } from '../upstream/recording/replayer.ts';
import { readRules } from '../upstream/recording/rules.ts';
import { enrolledContexts } from '../workspaces/fleet/inventory/kubeconfig.ts';
import { createGateway, type Gateway, type GatewayOptions } from './gateway.ts';

/** The settings that affect upstream requests. A capture stores them, and they override the config in its replay. */
const recordedSettings = ['context', 'contexts', 'backend', 'shardContext', 'workspaces', 'flat'] as const;

const recordedPart = (settings: Record<string, unknown>): Record<string, unknown> =>
  Object.fromEntries(recordedSettings.map((key) => [key, settings[key]]));

/** Starts a gateway that keeps `file` up to date with its upstream traffic, until it is closed. */
export async function startRecording(file: string, config: Config, options: GatewayOptions = {}): Promise<Gateway> {
  const { clock = systemClock } = options;
  const setup = await setupOf(config);
  const { version } = JSON.parse(await readFile(new URL(import.meta.resolve('#package/package.json')), 'utf8')) as {
    version: string;
  };
  const recorder: Recorder = new Recorder(clock, () => capture.markChanged());
  const capture = new CaptureFile(file, () => formatCapture(setup, recorder.exchanges, version));

  // The gateway starts first, so that an existing capture is not overwritten if the port is in use.
  const gateway = await createGateway(config, {
    ...options,
    interceptor: (intercepted) => recorder.interceptor(intercepted),
  });
  await capture.open(clock).catch((error: unknown) => gateway.close().then(() => Promise.reject(error)));
  let closed: Promise<void> | undefined;
  return { ...gateway, close: () => (closed ??= gateway.close().finally(() => capture.close())) };
}

/** What a capture must know of the config. */
export async function setupOf(config: Config): Promise<CaptureSetup> {
  const settings = parseSettings(config);
  if (settings.inventory.length > 0)
    throw new SettingsError('A capture cannot replay an inventory. Record with a kubeconfig that has those clusters.');
  const kubeconfig = await loadKubeconfig(kubeconfigSource(settings.kubeconfig));
  const currentContext = defaultContext(kubeconfig);
  const contexts = enrolledContexts(kubeconfig, settings.context ?? currentContext ?? '', settings.contexts).flatMap(
    ({ key, connection }) => (connection ? [[key, connection] as const] : []),
  );
  return {
    contexts: Object.fromEntries(
      contexts.map(([name, { origin, basePath, as }]) => [name, { server: origin + basePath, as: as?.name }]),
    ),
    currentContext,
    settings: recordedPart(settings),
  };
}

export interface Replay extends Gateway {
  report: Live<ReplayReport>;
}

export interface ReplayOptions extends GatewayOptions {
  /** A file of rules that ignore what varies from run to run. */
  rules?: string;
}

/** Starts a gateway whose upstream is the capture in `file`. No binder runs, since its effects are in the capture. */
export async function startReplay(
  file: string,
  config: Omit<Config, 'kubeconfig'>,
  { rules, ...options }: ReplayOptions = {},
): Promise<Replay> {
  const { setup, exchanges } = await readCapture(file);
  const replayer = new Replayer(
    exchanges,
    options.clock ?? systemClock,
    rules === undefined ? [] : await readRules(rules),
  );
  const folder = await mkdtemp(join(tmpdir(), 'wildgate-replay-'));
  const cleanUp = (): Promise<void> => {
    replayer.close();
    return rm(folder, { recursive: true, force: true });
  };
  try {
    const kubeconfig = join(folder, 'kubeconfig');
    await writeFile(kubeconfig, JSON.stringify(kubeconfigOf(setup)));
    const gateway = await createGateway(
      { ...config, ...recordedPart(setup.settings), kubeconfig, manageFleet: false },
      { ...options, interceptor: (intercepted) => replayer.interceptor(intercepted) },
    );
    return { ...gateway, report: replayer.report, close: () => gateway.close().finally(cleanUp) };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}

/**
 * The gateway trusts kcp's shards only if the kubeconfig has a CA. A replay never connects, so an empty one is enough.
 */
const emptyCa = Buffer.from('-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----\n').toString('base64');

/** A kubeconfig with the recorded servers and no credentials. */
export function kubeconfigOf({ contexts, currentContext }: CaptureSetup): object {
  const servers = Object.entries(contexts);
  return {
    'current-context': currentContext,
    clusters: servers.map(([name, { server }]) => ({
      name,
      cluster: { server, 'certificate-authority-data': emptyCa },
    })),
    users: servers.map(([name, { as }]) => ({ name, user: { as } })),
    contexts: servers.map(([name]) => ({ name, context: { cluster: name, user: name } })),
  };
}
