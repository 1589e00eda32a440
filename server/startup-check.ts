/** The first request to each upstream, which tells the operator at once what is wrong with one. */
import { SettingsError } from '../config/settings-error.ts';
import { Lifetime, sleep } from '../lib/async/clock.ts';
import { fanOut } from '../lib/async/fan-out.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import { hasCode, messageOf } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import { parseAnswer, readReply } from '../upstream/calls.ts';
import { originOf, send, type Upstream } from '../upstream/upstream.ts';

/** How long one upstream may take to answer, and all together. */
const timeoutMs = { each: 10_000, all: 30_000 };
/** The first upstream is asked alone for this long, which spares a large fleet a TLS handshake with every member. */
const headStartMs = 1000;
const maxVersionBytes = 64 * 1024;

const urlOf = ({ server, basePath }: Upstream): string => server.connection.origin + basePath;

async function versionOf(upstream: Upstream, asking: Lifetime): Promise<string> {
  // As a bulk read, it opens the connection that discovery and watches will use.
  const request = { method: 'GET', path: '/version', headers: { accept: mediaTypes.json }, isBulk: true };
  const { name } = upstream;
  const body = await asking.run(async (signal) =>
    readReply(name, await send(upstream, request, signal), maxVersionBytes),
  );
  return parseAnswer<{ gitVersion?: string }>(name, body).gitVersion ?? '';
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
  const [first, ...others] = upstreams;
  if (!first) return;
  const asking = new Lifetime(signal).endAfter(first.clock, timeoutMs.all);
  let hasAnswer = false;
  /** Resolves with what is wrong. An answer ends all asking, and a 403 is one. */
  async function ask(upstream: Upstream): Promise<unknown> {
    try {
      await versionOf(upstream, new Lifetime(asking.signal).endAfter(upstream.clock, timeoutMs.each));
    } catch (error) {
      if (!hasCode(error, 403)) return error;
    }
    hasAnswer = true;
    return asking.end();
  }

  const firstFailure = ask(first);
  if (others.length > 0) await sleep(first.clock, headStartMs, asking.signal);
  await fanOut(others, ask, asking.signal, originOf).catch(() => {});
  const error = await firstFailure;
  asking.end();
  if (hasAnswer || signal.aborted) return;
  throw new SettingsError(
    `No upstream answers. At ${urlOf(first)}: ${messageOf(error).replace(/\.$/, '')}. ` +
      'Check that it runs, and check its server, CA and credentials in the kubeconfig.',
  );
}
