/** Runs the controller: connects to its own cluster and to the gateway, and reconciles after each change. */
import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { resolve } from 'node:path';
import { pino } from 'pino';
import { SettingsError } from '../../config/settings-error.ts';
import { systemClock as clock, sleep, within } from '../../lib/async/clock.ts';
import { combine, derive, type Live, until } from '../../lib/async/live.ts';
import { backoff, failureLog } from '../../lib/async/retry.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { openCluster } from '../../server/pod-cluster.ts';
import { readConfiguredFile } from '../../server/state.ts';
import { inform } from '../../upstream/informer.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { followWanted, gatewayTimeoutSeconds, type WantedMember } from '../each/wanted.ts';
import { interruptSignal } from '../signals.ts';
import type { ControllerFlags } from './command.ts';
import { Reconciler } from './reconciler.ts';
import { CopyStore } from './store.ts';
import { readTemplate, type Template, type TemplateConfigMap, templateName } from './template.ts';

interface Running {
  log: Log;
  signal: AbortSignal;
}

const clusterTimeoutSeconds = 30;

export async function runController(path: string, flags: ControllerFlags): Promise<void> {
  const [, exportName] = /^\/services\/apiexport\/[^/]+\/([^/]+)$/.exec(path) ?? [];
  if (!exportName) throw new SettingsError(`${path} is not an export's path: /services/apiexport/WORKSPACE/NAME.`);
  const running = { log: pino({ base: undefined }), signal: interruptSignal() };
  const { log, signal } = running;
  const cluster = await connect("the Pods' cluster", ownCluster(), flags.accountDir, clusterTimeoutSeconds, running);
  const namespace = (await readConfiguredFile(resolve(flags.accountDir, 'namespace'))).trim();
  const gateway = await connect(
    'the gateway',
    `${flags.server}${path}`,
    flags.gatewayDir,
    gatewayTimeoutSeconds,
    running,
  );

  const store = new CopyStore(cluster, namespace, signal);
  const stored = store.follow(exportName, log);
  const template = followTemplate(cluster, namespace, exportName, running);
  await until(stored, (lists) => lists !== undefined, signal);
  const withCopies = new Set(stored.value?.flat().flatMap(({ member }) => member ?? []));
  const wanted = await followMembers(gateway, flags.when, withCopies, running);
  if (!wanted) return;
  const reconciler = new Reconciler(store, { max: flags.max, clock, log });
  const inputs = combine([stored, template, wanted], () => ({}));
  while (!signal.aborted) {
    const seen = inputs.value;
    // Without a template the garbage collector removes the copies, unless they were orphaned on purpose.
    const retryAt =
      stored.value && wanted.value && template.value.exists
        ? await reconciler.pass({
            template: template.value.template,
            members: wanted.value.map(({ id }) => id),
            stored: stored.value.flat(),
          })
        : undefined;
    const isNew = (value: object): boolean => value !== seen;
    await (retryAt === undefined
      ? until(inputs, isNew, signal)
      : within(clock, retryAt - clock.now(), inputs, isNew, signal));
  }
}

/** Waits for the gateway and the export, which may come up after this Pod. Undefined if it is stopped before they do. */
async function followMembers(
  gateway: Upstream,
  when: string | undefined,
  withCopies: ReadonlySet<WorkspaceId>,
  { log, signal }: Running,
): Promise<Live<readonly WantedMember[] | undefined> | undefined> {
  const options = { when: when ? [when] : [], running: Array.from(withCopies, (id) => ({ id })), log, signal };
  const failures = failureLog((reason) => log.warn({ reason }, 'cannot follow the members, so no copy is changed'));
  for (let tries = 0; !signal.aborted; await sleep(clock, backoff(tries++), signal)) {
    try {
      return await followWanted(gateway, options);
    } catch (error) {
      failures.failed(error);
    }
  }
  return undefined;
}

function ownCluster(): string {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  if (host) return `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  throw new SettingsError(
    'KUBERNETES_SERVICE_HOST is not set, so this is no Pod. To run the copies as processes, use `wildgate each`.',
  );
}

/** The kubelet renews the folder's token, and the connection follows it. */
function connect(
  name: string,
  server: string,
  folder: string,
  timeoutSeconds: number,
  { log, signal }: Running,
): Promise<Upstream> {
  const [ca, tokenFile] = [resolve(folder, 'ca.crt'), resolve(folder, 'token')];
  const kubeconfig = {
    clusters: [{ name, cluster: { server, 'certificate-authority': existsSync(ca) ? ca : undefined } }],
    users: [{ name, user: { tokenFile } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
  return openCluster(name, kubeconfig, { timeoutSeconds, clock, log, signal });
}

function followTemplate(
  cluster: Upstream,
  namespace: string,
  exportName: string,
  { log, signal }: Running,
): Live<{ exists: boolean; template?: Template }> {
  const name = templateName(exportName);
  const configMaps = { group: '', version: 'v1', resource: 'configmaps', namespace };
  const informed = inform<TemplateConfigMap>(cluster, configMaps, { name, log, signal });
  const current = derive(informed, ({ objects }) => objects?.[0]);
  return derive(current, (configMap) => {
    if (!configMap || configMap.metadata.deletionTimestamp) return { exists: false };
    try {
      return { exists: true, template: readTemplate(configMap, exportName) };
    } catch (error) {
      log.error({ template: name, reason: messageOf(error) }, 'cannot read the template, so no copy is changed');
      return { exists: true };
    }
  });
}
