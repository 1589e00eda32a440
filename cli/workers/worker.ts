/** The entry point of each worker process: one gateway, which the primary starts and stops. */
import cluster from 'node:cluster';
import { loadSettings } from '../../config/load.ts';
import { SettingsError } from '../../config/settings-error.ts';
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import { LiveValue, until } from '../../lib/async/live.ts';
import { createGateway } from '../../server/gateway.ts';
import { consoleDoctor } from '../console-doctor.ts';
import { tuneHeap } from '../heap.ts';
import { probeUpstreams } from '../serve.ts';
import type { Start, ToPrimary, ToWorker } from './messages.ts';
import { workerGroupOf } from './worker-group.ts';

const running = new Lifetime();
const start = new LiveValue<Start | undefined>(undefined);
const stop = (): void => running.end();
// A send fails only when the primary is gone, and Node then ends this process.
const send = (message: ToPrimary): void => void process.send?.(message, () => {});

async function serve(startMessage: Start): Promise<void> {
  const { index, isReplacement, settings, flags, file } = startMessage;
  // A replacement must start during an outage too.
  if (index === 0 && !isReplacement) await probeUpstreams(settings, running.signal);
  if (running.signal.aborted) return;
  const gateway = await createGateway(settings, {
    reload: () => loadSettings({ flags, file, env: process.env }),
    workerGroup: workerGroupOf(startMessage, send),
    doctor: consoleDoctor,
  });
  tuneHeap();
  send({ type: 'ready' });
  await aborted(running.signal);
  await gateway.close();
}

// The handlers stay installed: after Ctrl-C the primary also sends SIGTERM, which must not cut the shutdown short.
process.on('SIGINT', stop).on('SIGTERM', stop);
process.on('message', (message: ToWorker) => {
  if (message.type === 'start') start.set(message);
});

send({ type: 'loaded' });
await until(start, (startMessage) => startMessage !== undefined, running.signal);
try {
  if (start.value) await serve(start.value);
} catch (error) {
  if (!(error instanceof SettingsError)) throw error;
  send({ type: 'refused', message: error.message });
  await aborted(running.signal);
}
cluster.worker?.disconnect();
