/** The doctor as the console calls it. `server/` may not import it, so each command that serves passes it in. */
import { systemClock } from '../lib/async/clock.ts';
import { silentLog } from '../lib/log.ts';
import type { Doctor } from '../server/console/lookups.ts';

const timeouts = { timeoutMs: 5000, stuckAfterMs: 300_000 };

/** It opens connections of its own, because a run closes those that it has used. */
export const consoleDoctor: Doctor = async (path, settings) => {
  const [{ openBackend }, { runDoctor }, { parseAddress }] = await Promise.all([
    import('../server/backend.ts'),
    import('./doctor/doctor.ts'),
    import('../workspaces/virtual/address.ts'),
  ]);
  const { type, backend, readInventories } = await openBackend(settings, { clock: systemClock, log: silentLog });
  await readInventories(timeouts.timeoutMs);
  return (await runDoctor({ type, backend, settings }, parseAddress(path), timeouts)).findings;
};
