/** The first request to each upstream, which tells the operator at once what is wrong with one. */
import { SettingsError } from '../config/settings-error.ts';
import { Lifetime } from '../lib/async/clock.ts';
import { fanOut } from '../lib/async/fan-out.ts';
import { hasCode, messageOf } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import { getJson } from '../upstream/calls.ts';
import { originOf, type Upstream } from '../upstream/upstream.ts';

const timeoutMs = 10_000;

const urlOf = ({ server, basePath }: Upstream): string => server.connection.origin + basePath;

async function versionOf(upstream: Upstream, asking: Lifetime): Promise<string> {
  const answer = await asking.run((signal) => getJson<{ gitVersion?: string }>(upstream, '/version', signal));
  return answer.gitVersion ?? '';
}

/** Only logs: the gateway serves the other upstreams while one is down. */
export async function checkAtStartup(
  upstreams: readonly Upstream[],
  backend: 'kcp' | 'fleet',
  log: Log,
  signal: AbortSignal,
): Promise<void> {
  const usable = upstreams.filter(({ server }) => !server.connection.problem);
  // A thousand connections at once would take so long that sound servers seemed silent.
  await fanOut(usable, (upstream) => checkOne(upstream, backend, log, signal), signal, originOf).catch(() => {});
}

async function checkOne(upstream: Upstream, backend: 'kcp' | 'fleet', log: Log, signal: AbortSignal): Promise<void> {
  const server = urlOf(upstream);
  try {
    if ((await versionOf(upstream, new Lifetime(signal))).includes('kcp') && backend === 'fleet') {
      log.warn(
        { server },
        'this is a kcp, served as a plain cluster. For its workspaces, use a context whose server ends in /clusters/<workspace>',
      );
    }
  } catch (error) {
    if (!signal.aborted)
      log.warn(
        { server, reason: messageOf(error) },
        'an upstream does not answer, so requests that need it get 503. Check its server, CA and credentials in the kubeconfig',
      );
  }
}

/** Resolves as soon as one upstream answers. If none does, rejects with what is wrong with the first. */
export async function assertOneAnswers(upstreams: readonly Upstream[], signal: AbortSignal): Promise<void> {
  const ask = (upstream: Upstream, waiting: AbortSignal): Promise<unknown> =>
    versionOf(upstream, new Lifetime(waiting).endAfter(upstream.clock, timeoutMs)).catch((error: unknown) => {
      if (hasCode(error, 403)) return;
      throw new SettingsError(
        `No upstream answers. At ${urlOf(upstream)}: ${messageOf(error).replace(/\.$/, '')}. ` +
          'Check that it runs, and check its server, CA and credentials in the kubeconfig.',
      );
    });
  await new Lifetime(signal)
    .run((waiting) => Promise.any(upstreams.map((upstream) => ask(upstream, waiting))))
    .catch(({ errors }: AggregateError) => (signal.aborted ? undefined : Promise.reject(errors[0])));
}
