/** Runs the doctor against a real kcp, which records it, or against its capture. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Test } from 'tap';
import { runDoctor } from '../../../cli/doctor/doctor.ts';
import { asText } from '../../../cli/doctor/print.ts';
import type { Report } from '../../../cli/doctor/report.ts';
import { parseSettings } from '../../../config/load.ts';
import type { Config } from '../../../config/schema.ts';
import { type Clock, systemClock } from '../../../lib/async/clock.ts';
import type { User } from '../../../lib/kube/user.ts';
import { silentLog } from '../../../lib/log.ts';
import { openBackend } from '../../../server/backend.ts';
import { kubeconfigOf, setupOf } from '../../../server/recording.ts';
import type { Exchange } from '../../../upstream/recording/capture.ts';
import { formatCapture, readCapture } from '../../../upstream/recording/har.ts';
import { Recorder } from '../../../upstream/recording/recorder.ts';
import { Replayer } from '../../../upstream/recording/replayer.ts';
import { signatureOf } from '../../../upstream/recording/signature.ts';
import type { Interceptor } from '../../../upstream/server.ts';
import { parseAddress } from '../../../workspaces/virtual/address.ts';
import { PATIENCE_MS } from '../../support/eventually.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { startWorld, type World } from '../../support/world.ts';

export type Doctor = (path?: string, options?: Partial<Config> & { user?: User }) => Promise<Report>;

export interface DoctorCase {
  /** Its capture's name. */
  name: string;
  title: string;
  /** Sets the fault up in home and beneath it. It may give the doctor another kubeconfig than the administrator's. */
  prepare: (t: Test, world: World) => Promise<{ kubeconfig?: string; afterwards?: (report: Report) => Promise<void> }>;
  /** What the doctor must say. `afterwards` gets the report that this returns, to try its fix on the real kcp. */
  play: (t: Test, doctor: Doctor, home: string) => Promise<Report>;
}

export const captureOf = ({ name }: DoctorCase): string =>
  fileURLToPath(import.meta.resolve(`#package/test/contract/captures/${name}.har`));

const doctorOn =
  (kubeconfig: string, interceptor: Interceptor, clock: Clock): Doctor =>
  async (path, { user, ...config } = {}) => {
    const settings = parseSettings({ kubeconfig, ...config });
    const { type, backend } = await openBackend(settings, { clock, log: silentLog, interceptor });
    const address = path === undefined ? undefined : parseAddress(path);
    const timeouts = { timeoutMs: PATIENCE_MS, stuckAfterMs: 1 };
    const report = await runDoctor({ type, backend, settings, user }, address, timeouts);
    if (process.env.WILDGATE_TEST_LOGS) process.stderr.write(`${asText(report, 110)}\n`);
    return report;
  };

/** The runs of one case read the same unchanged kcp, so one answer to each request serves them all. */
function firstOfEach(exchanges: Exchange[]): Exchange[] {
  const keys = exchanges.map(({ request }) => signatureOf(request).key);
  return exchanges.filter((_, index) => keys.indexOf(keys[index]!) === index);
}

export async function record(t: Test, { prepare, play }: DoctorCase, file: string): Promise<void> {
  const world = await startWorld(t, 'kcp', { tenants: 0 });
  const { kubeconfig = world.kubeconfig, afterwards } = await prepare(t, world);
  const recorder = new Recorder(systemClock, () => {});
  const doctor = doctorOn(kubeconfig, (request) => recorder.interceptor(request), systemClock);
  const report = await play(t, doctor, world.home.path);
  await writeFile(file, formatCapture(await setupOf({ kubeconfig }), firstOfEach(recorder.exchanges), 'test'));
  await afterwards?.(report);
}

export async function replay(t: Test, { play }: DoctorCase, file: string): Promise<void> {
  const { setup, exchanges } = await readCapture(file);
  const kubeconfig = join(await scratchFolder(t), 'kubeconfig');
  await writeFile(kubeconfig, JSON.stringify(kubeconfigOf(setup)));
  // The doctor compares the time with kcp's timestamps.
  const offsetMs = Date.parse(exchanges[0]!.startedAt) - systemClock.now();
  const clock = { ...systemClock, now: () => systemClock.now() + offsetMs };
  const replayer = new Replayer(exchanges, clock);
  t.teardown(() => replayer.close());
  const home = Object.values(setup.contexts)[0]!.server.split('/').at(-1)!;
  await play(
    t,
    doctorOn(kubeconfig, (request) => replayer.interceptor(request), clock),
    home,
  );
  t.strictSame(
    replayer.report.value.unmatched,
    [],
    'the doctor asks what was recorded (if it is meant to ask otherwise, run `npm run refresh-captures`)',
  );
}
