/** The process that holds the port, and starts, replaces and stops the workers. It serves no request. */
import cluster, { type Worker } from 'node:cluster';
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { SettingsInputs } from '../../config/load.ts';
import type { Settings } from '../../config/schema.ts';
import { Lifetime, sleep, systemClock } from '../../lib/async/clock.ts';
import { LiveValue, until } from '../../lib/async/live.ts';
import { createLog } from '../../server/log.ts';
import { closeLastHandoverAtExit } from './handover.ts';
import { relayLog } from './logs.ts';
import { sendTo, type Start, type ToPrimary } from './messages.ts';
import { MetricsRelay } from './metrics-relay.ts';

const exec = fileURLToPath(new URL(`worker${extname(import.meta.url)}`, import.meta.url));

/** The pause before a worker is replaced. It doubles for each replacement that ends within `stableMs` of its start. */
const firstPauseMs = 250;
const stableMs = 60_000;
const maxEndsInARow = 5;

interface Ending {
  /** Such as `A worker (process 12) ended with SIGKILL`. */
  description: string;
  isClean: boolean;
  wasReady: boolean;
  /** The mistake in the settings that kept it from starting. */
  refusal: string | undefined;
}

/**
 * Runs the workers until `interrupted` aborts, one fails at its first start, or one keeps dying, and then stops all.
 * Resolves once all have exited, with the first failure's message, if any.
 */
export async function runWorkers(
  settings: Settings,
  { flags, file }: SettingsInputs,
  interrupted: AbortSignal,
): Promise<string | undefined> {
  cluster.setupPrimary({ exec, args: [], stdio: ['inherit', 'pipe', 'inherit', 'ipc'] });
  const log = createLog(settings.logLevel, { write: (line) => void process.stdout.write(line) });
  const running = new Lifetime(interrupted);
  const metrics = new MetricsRelay(settings.workers);
  /** How many of the first workers are ready. They start in turn, so that only one creates the state or is refused. */
  const started = new LiveValue(0);
  let failure: string | undefined;

  function fail(message: string): void {
    failure ??= message;
    running.end();
  }

  /** Runs one process to its end. */
  async function run(index: number, isReplacement: boolean): Promise<Ending> {
    const worker = cluster.fork();
    closeLastHandoverAtExit(worker);
    const { stdout, pid } = worker.process;
    const inherited = metrics.inheritedBy(index);
    const start: Start = { type: 'start', index, isReplacement, inherited, settings, flags, file };
    const stopping = new Lifetime(running.signal).defer(() => worker.process.kill('SIGTERM'));
    let wasReady = false;
    let refusal: string | undefined;

    // `error` means a failed start or a message to a dead worker. It can be ignored, because `close` follows either.
    worker.on('error', () => {});
    worker.on('message', (message: ToPrimary) => {
      if (message.type === 'loaded') {
        void until(started, (count) => count >= index, stopping.signal).then(
          (isTurn) => isTurn && sendTo(worker, start),
        );
      } else if (message.type === 'ready') {
        wasReady = true;
        metrics.join(index, worker);
        if (!isReplacement) started.set(index + 1);
      } else if (message.type === 'refused') {
        refusal = message.message;
        stopping.end();
      } else metrics.relay(message, worker);
    });
    // Of the first workers only the last logs "listening", when all are ready.
    const relayed = stdout && relayLog(stdout, { keepListeningLine: isReplacement || index === settings.workers - 1 });
    const exit = await exitOf(worker);
    stopping.end();
    metrics.leave(index);
    await relayed;
    const description = `A worker (process ${pid}) ended with ${typeof exit === 'string' ? exit : `code ${exit}`}`;
    // A worker that is still loading has no signal handler yet, so an exit by signal is clean too.
    return { description, isClean: [0, 'SIGINT', 'SIGTERM'].includes(exit ?? ''), wasReady, refusal };
  }

  async function keepRunning(index: number): Promise<void> {
    for (let ends = 0; !running.signal.aborted; ) {
      const [began, isReplacement] = [performance.now(), ends > 0];
      const { description, isClean, wasReady, refusal } = await run(index, isReplacement);
      if (running.signal.aborted) return isClean ? undefined : fail(`${description} while the gateway was stopping.`);
      if (!isReplacement && !wasReady) return fail(refusal ?? `${description} before it was ready.`);
      ends = wasReady && performance.now() - began >= stableMs ? 1 : ends + 1;
      if (ends === maxEndsInARow)
        return fail(
          `${description}. That makes ${ends} in a row, so the gateway has stopped. ${refusal ?? 'Mend the cause, and start it again.'}`,
        );
      const pauseMs = firstPauseMs * 2 ** (ends - 1);
      log.error({ worker: index, reason: refusal ?? description, pauseMs }, 'replacing a worker');
      await sleep(systemClock, pauseMs, running.signal);
    }
  }

  await Promise.all(Array.from({ length: settings.workers }, (_, index) => keepRunning(index)));
  return failure;
}

const exitOf = ({ process }: Worker): Promise<number | string | null> =>
  new Promise((resolve) => process.once('close', (code, signal) => resolve(signal ?? code)));
