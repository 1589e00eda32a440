import { parseSettings } from '../../config/load.ts';
import type { Config, Settings } from '../../config/schema.ts';
import type { Clock } from '../../lib/async/clock.ts';
import { pollFiles } from '../../lib/async/retry.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import type { Traffic } from './rules.ts';

/**
 * Polls the settings and applies their traffic rules when they change. A change counts once two reads agree: a
 * half-written file can look like one without rules, and that would reset every breaker.
 */
export async function followTraffic(
  traffic: Traffic,
  first: Settings,
  reload: () => Promise<Config>,
  { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal },
): Promise<void> {
  const read = (): Promise<Settings | string> => reload().then(parseSettings).catch(messageOf);
  const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);
  let handled: Settings | string = first;
  let previous: Settings | string = first;
  const check = async (): Promise<void> => {
    const next = await read();
    const isStableChange = same(next, previous) && !same(next, handled);
    previous = next;
    if (!isStableChange) return;
    handled = next;
    if (typeof next === 'string') {
      log.error({ reason: next }, 'kept the previous traffic rules');
      return;
    }
    traffic.apply(next.traffic);
    log.info({}, 'reloaded the traffic rules');
    const keys = new Set([...Object.keys(first), ...Object.keys(next)] as (keyof Settings)[]);
    const settings = [...keys].filter((key) => key !== 'traffic' && !same(first[key], next[key]));
    if (settings.length > 0) log.warn({ settings }, 'these settings have changed, and take effect at the next start');
  };
  await pollFiles(check, { clock, signal });
}
