import type { DestinationStream } from 'pino';
import { Authenticator } from '../auth/authenticator.ts';
import { Oidc } from '../auth/oidc.ts';
import { parseSettings } from '../config/load.ts';
import { type Config, parseListen, type Settings } from '../config/schema.ts';
import { SettingsError } from '../config/settings-error.ts';
import { type Clock, Lifetime, systemClock } from '../lib/async/clock.ts';
import { derive } from '../lib/async/live.ts';
import { Relay } from '../routes/webhooks/relay.ts';
import { Budget } from '../upstream/budget.ts';
import { Health } from '../upstream/health.ts';
import type { Interceptor } from '../upstream/server.ts';
import { compileRules } from '../views/flat/rules.ts';
import { KubectlSessions } from '../views/kubectl-sessions.ts';
import { createIssuedTokens } from '../views/reviews/token-review.ts';
import { MembersApi } from '../workspaces/members-api/members-api.ts';
import { Registry } from '../workspaces/registry.ts';
import { WatchCache } from '../workspaces/sources/cache/watch-cache.ts';
import { CrdNames } from '../workspaces/sources/crd-names.ts';
import { Trails } from '../workspaces/sources/trails.ts';
import { addRoutes } from './app.ts';
import { openBackend } from './backend.ts';
import { clientConfig, type ClientOptions } from './client-config.ts';
import { type Doctor, Lookups } from './console/lookups.ts';
import { Activity } from './console/record/activity.ts';
import { followKeys } from './keys-reload.ts';
import { listen } from './listener.ts';
import { createLog } from './log.ts';
import { Metrics, type WorkerGroup } from './metrics/metrics.ts';
import { gaugesOf } from './metrics/scrape.ts';
import { OpenStreams } from './open-streams.ts';
import { openPodCluster } from './pod-cluster.ts';
import type { Services } from './services.ts';
import { readConfiguredFile, State } from './state.ts';
import { followTraffic } from './traffic/reload.ts';
import { Traffic } from './traffic/rules.ts';

export interface Gateway {
  /** Where clients reach it. */
  url: string;
  /** A kubeconfig whose token is confined to `path`, a virtual workspace and view such as `/flat`. */
  kubeconfig(path: string, options?: ClientOptions): Promise<string>;
  /** Ends watches after a last bookmark, lets other requests finish, and lets go of everything. */
  close(): Promise<void>;
}

export interface GatewayOptions {
  /** Gets the JSON log lines, in place of standard output. */
  logs?: DestinationStream;
  /** Reads the settings again. It is asked every second, and changes to `traffic` apply at once. */
  reload?: () => Promise<Config>;
  clock?: Clock;
  /** Sees or answers every upstream request, to record or to replay it. */
  interceptor?: Interceptor;
  /** Makes this gateway one of several workers. Without it, `workers` must be 1. */
  workerGroup?: WorkerGroup;
  /** Lets the console show the doctor's findings. */
  doctor?: Doctor;
}

/** Starts a gateway, and resolves once it listens. A mistake in `config` rejects with a message that says how to mend it. */
export async function createGateway(
  config: Config,
  { logs, reload, clock = systemClock, interceptor, workerGroup, doctor }: GatewayOptions = {},
): Promise<Gateway> {
  const settings = parseSettings(config);
  if (settings.workers > 1 && !workerGroup)
    throw new SettingsError(`Only \`wildgate serve\` can run ${settings.workers} workers. Set workers to 1 here.`);
  const log = createLog(settings.logLevel, logs);
  const flatRules = compileRules(settings.flat);
  // `serving` ends first, and with it the watches. `running` holds the upstreams until the last request is answered.
  const [serving, running] = [new Lifetime(), new Lifetime()];
  const health = new Health({ log, isRecorded: interceptor !== undefined, signal: running.signal });
  const budget = new Budget({ maxBytes: settings.budgetBytes, maxWaiting: settings.maxQueuedReads, clock });
  const { backend, unrecordedBackend, run } = await openBackend(settings, { clock, log, interceptor, health, budget });
  const { host, port } = parseListen(settings.listen) ?? { host: '', port: 0 };
  const state = new State(settings);
  for (const warning of await state.ensureSecrets({ withAuthority: !settings.tlsCertFile })) log.error({}, warning);
  const certificate = await state.servingCertificate(hostsOf(host, settings));
  const clientCa = settings.clientCaFile && (await readCa(settings.clientCaFile));
  const oidc = await oidcOf(settings);

  try {
    const { keys, refreshKeys } = await followKeys(state, { clock, log, signal: running.signal });
    const podCluster = await openPodCluster(settings, { clock, log, signal: running.signal });
    const reviewer = settings.upstreamTokens ? () => backend.current : undefined;
    const homePods = reviewer && backend.type === 'fleet' ? { cluster: reviewer, isHome: true } : undefined;
    const metrics = new Metrics(workerGroup);
    const registryOptions = { ...settings, clock, signal: running.signal };
    const registry = new Registry(backend, registryOptions);
    const relay =
      unrecordedBackend &&
      new Relay(unrecordedBackend, {
        registry: unrecordedBackend === backend ? registry : new Registry(unrecordedBackend, registryOptions),
        settings,
        podCluster,
        clock,
        signal: running.signal,
      });
    const services: Services = {
      settings,
      authenticator: new Authenticator({
        keys,
        refreshKeys,
        oidc,
        reviewer,
        workspaces: reviewer && backend.type === 'kcp' ? (name) => backend.unresolved(name).upstream : undefined,
        pods: podCluster ? { cluster: () => podCluster, isHome: false } : homePods,
        clientCertificates: clientCa !== undefined,
        clock,
      }),
      registry,
      openStreams: new OpenStreams({ limit: settings.maxWatchesPerCaller, keys, clock, stopping: serving.signal }),
      flatRules,
      issuedTokens: backend.type === 'fleet' ? createIssuedTokens() : undefined,
      kubectlSessions: new KubectlSessions(),
      membersApi: new MembersApi(health),
      watchCache: interceptor ? undefined : new WatchCache(settings, { clock, log, signal: running.signal }),
      crdNames: interceptor || backend.type !== 'fleet' ? undefined : new CrdNames(running.signal),
      trails: new Trails(clock),
      budget,
      traffic: new Traffic(settings.traffic, { clock, log, onHit: (type, rule) => metrics.ruleHit(type, rule) }),
      health,
      metrics,
      activity: new Activity(clock),
      lookups: new Lookups(backend, { registry, settings, health, doctor, clock, signal: running.signal }),
      relay,
      keys,
      clock,
      log,
      stopping: serving.signal,
    };
    workerGroup?.setSampler(async (signal) => metrics.sample(await gaugesOf(services, signal)));
    const { maxHeaderBytes } = settings;
    const ca = await state.servingCa();
    const listener = await listen({
      host,
      port,
      certificate,
      clientCa,
      maxHeaderBytes,
      clock,
      addRoutes: (app) => addRoutes(app, services),
    });

    const ownUrl = `https://${reachable(host)}:${listener.port}`;
    const url = settings.externalUrl?.replace(/\/+$/, '') ?? ownUrl;
    const stopped = run(
      derive(keys, ({ cursorSecret }) => ({ url, ca, secret: cursorSecret })),
      running.signal,
    );
    if (reload) void followTraffic(services.traffic, settings, reload, { clock, log, signal: running.signal });
    let closed: Promise<void> | undefined;
    const close = async (): Promise<void> => {
      serving.end();
      await listener.close();
      running.end();
      await Promise.all([stopped, oidc?.close()]);
    };
    await state.saveServerInfo(url).catch(async (error: unknown) => close().then(() => Promise.reject(error)));
    // Last, so that whoever waits for this line can ask for a kubeconfig at once.
    log.info({ host }, `listening on ${ownUrl}`);
    return {
      url,
      kubeconfig: (path, options) => clientConfig(state, path, { server: url, ...options }),
      close: () => (closed ??= close()),
    };
  } catch (error) {
    running.end();
    throw error;
  }
}

const isEveryInterface = (host: string): boolean => host === '0.0.0.0' || host === '::';

const reachable = (host: string): string =>
  isEveryInterface(host) ? '127.0.0.1' : host.includes(':') ? `[${host}]` : host;

function hostsOf(host: string, { externalUrl }: Settings): string[] {
  const external = externalUrl ? [new URL(externalUrl).hostname.replace(/^\[|\]$/g, '')] : [];
  return [...new Set(['localhost', '127.0.0.1', '::1', ...(isEveryInterface(host) ? [] : [host]), ...external])];
}

/** Node ignores a CA that is not PEM, and every handshake that needs it would fail with no word on why. */
async function readCa(path: string): Promise<string> {
  const ca = await readConfiguredFile(path);
  if (!ca.includes('-----BEGIN ')) throw new SettingsError(`${path} is not a CA certificate in PEM. Replace it.`);
  return ca;
}

async function oidcOf(settings: Settings): Promise<Oidc | undefined> {
  const { oidcIssuer: issuer, oidcAudience: audience, oidcCaFile } = settings;
  if (!issuer || !audience) return undefined;
  const {
    oidcAlgorithms: algorithms,
    oidcUsernameClaim: usernameClaim,
    oidcGroupsClaim: groupsClaim,
    oidcPrefix: prefix,
  } = settings;
  return new Oidc({
    issuer,
    audience,
    algorithms,
    usernameClaim,
    groupsClaim,
    prefix,
    ca: oidcCaFile && (await readCa(oidcCaFile)),
  });
}
