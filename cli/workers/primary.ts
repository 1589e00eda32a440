/** The process that holds the port, and starts and stops the workers. It serves no request. */
import cluster, { type Worker } from 'node:cluster';
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { SettingsInputs } from '../../config/load.ts';
import type { Settings } from '../../config/schema.ts';
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import { LiveValue, until } from '../../lib/async/live.ts';
import { relayLog } from './logs.ts';
import type { ToPrimary, ToWorker } from './messages.ts';

const exec = fileURLToPath(new URL(`worker${extname(import.meta.url)}`, import.meta.url));

/**
 * Runs the workers until `interrupted` aborts or one exits, and then stops all. None is restarted, so that the sum of
 * their counters never falls. Resolves once all have exited, with the first failure's message, if any.
 */
export async function runWorkers(
  settings: Settings,
  { flags, file }: SettingsInputs,
  interrupted: AbortSignal,
): Promise<string | undefined> {
  cluster.setupPrimary({ exec, args: [], stdio: ['inherit', 'pipe', 'inherit', 'ipc'] });
  const workers = Array.from({ length: settings.workers }, () => cluster.fork());
  const running = new Lifetime(interrupted);
  const [loaded, ready] = [new LiveValue(0), new LiveValue(0)];
  const untilAll = (count: LiveValue<number>): Promise<boolean> =>
    until(count, (value) => value === workers.length, running.signal);
  let failure: string | undefined;

  function fail(message: string): void {
    failure ??= message;
    running.end();
  }

  function receive(message: ToPrimary): void {
    if (message.type === 'loaded') loaded.set(loaded.value + 1);
    else if (message.type === 'ready') ready.set(ready.value + 1);
    else if (message.type === 'refused') fail(message.message);
    else if (message.type === 'metrics-response') sendTo(workers[message.request.requester], message);
    else void untilAll(ready).then(() => workers.forEach((worker) => sendTo(worker, message)));
  }

  async function supervise(worker: Worker, index: number): Promise<void> {
    const { stdout, pid } = worker.process;
    // `error` means a failed start or a message to a dead worker. It can be ignored, because `close` follows either.
    worker.on('message', receive).on('error', () => {});
    const relayed = stdout && relayLog(stdout, { keepListeningLine: index === workers.length - 1 });
    const exit = await new Promise<number | string | null>((resolve) =>
      worker.process.once('close', (code, signal) => resolve(signal ?? code)),
    );
    // A worker that is still loading has no signal handler yet, so an exit by signal is clean too.
    const isCleanExit = running.signal.aborted && [0, 'SIGINT', 'SIGTERM'].includes(exit ?? '');
    const how = typeof exit === 'string' ? exit : `code ${exit}`;
    if (!isCleanExit) fail(`A worker (process ${pid}) ended with ${how}, so the gateway has stopped. Start it again.`);
    await relayed;
  }

  const allExited = Promise.all(workers.map(supervise));
  await untilAll(loaded);
  // Workers start one at a time, so that only the first creates the state or reports a bad setting. Only the last one's
  // "listening" line is logged, when all are ready.
  for (const [index, worker] of workers.entries()) {
    if (running.signal.aborted) break;
    sendTo(worker, { type: 'start', index, settings, flags, file });
    await until(ready, (count) => count > index, running.signal);
  }
  await aborted(running.signal);
  for (const worker of workers) worker.process.kill('SIGTERM');
  await allExited;
  return failure;
}

function sendTo(worker: Worker | undefined, message: ToWorker): void {
  if (worker?.isConnected()) worker.send(message);
}
