/** The credentials of exec plugins: one run serves every context that would run a plugin in the same way. */
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { type Clock, systemClock } from '../lib/async/clock.ts';
import { exponentialMs } from '../lib/async/retry.ts';
import type { Connection, Credentials, ExecPlugin } from './connection.ts';
import { execInfo, type PluginCredentials, runExecPlugin } from './exec-plugin.ts';

/** Credentials are renewed this long before they end, or halfway if they are brief. */
const renewalMarginMs = 10_000;
const longestPauseMs = 30_000;
const pauseMs = (failures: number): number => exponentialMs(failures, 500, longestPauseMs);

/** For the whole process, since a command opens its upstreams more than once. */
const logins = new LRUCache<string, PluginLogin>({ max: 5000 });
/** A cloud's plugin can take 100 MB. Those that have worked have their own places, which others that hang cannot take. */
const limits = { first: pLimit(8), later: pLimit(4) };

export function loginOf(plugin: ExecPlugin, connection: Connection): PluginLogin {
  const info = execInfo(plugin, connection);
  const key = JSON.stringify([plugin.command, plugin.args, plugin.env, info]);
  const login =
    logins.get(key) ??
    new PluginLogin((hasWorked) => limits[hasWorked ? 'later' : 'first'](runExecPlugin, plugin, info), systemClock);
  logins.set(key, login);
  return login;
}

/** Keeps one plugin's credentials fresh. Failures and rejections are followed by pauses that grow. */
export class PluginLogin {
  readonly #run: (hasWorked: boolean) => Promise<PluginCredentials>;
  readonly #clock: Pick<Clock, 'now'>;
  #current: { credentials: PluginCredentials; renewAt: number } | undefined;
  #running: Promise<void> | undefined;
  #failure: { error: unknown; count: number; retryAt: number } | undefined;
  #rejection = { count: 0, heededAt: Number.NEGATIVE_INFINITY };

  constructor(run: (hasWorked: boolean) => Promise<PluginCredentials>, clock: Pick<Clock, 'now'>) {
    this.#run = run;
    this.#clock = clock;
  }

  /** Rejects with the last run's error, unless the credentials before it are still valid. */
  async credentials(): Promise<Credentials> {
    const now = this.#clock.now();
    if (now >= (this.#current?.renewAt ?? 0) && now >= (this.#failure?.retryAt ?? 0))
      await (this.#running ??= this.#renew().finally(() => (this.#running = undefined)));
    const credentials = this.#current?.credentials;
    if (credentials && (!this.#failure || credentials.expiresAt > this.#clock.now())) return credentials;
    throw this.#failure?.error;
  }

  /** Notes a 401. A server that rejects every token must not have the plugin run for each request. */
  rejected(credentials: Credentials): void {
    const { count, heededAt } = this.#rejection;
    const now = this.#clock.now();
    if (credentials !== this.#current?.credentials || now < heededAt + pauseMs(count)) return;
    this.#rejection = { count: now > heededAt + 2 * longestPauseMs ? 0 : count + 1, heededAt: now };
    this.#current.renewAt = now;
  }

  async #renew(): Promise<void> {
    try {
      const credentials = await this.#run(this.#current !== undefined);
      const marginMs = Math.min(renewalMarginMs, Math.max(credentials.expiresAt - this.#clock.now(), 0) / 2);
      this.#current = { credentials, renewAt: credentials.expiresAt - marginMs };
      this.#failure = undefined;
    } catch (error) {
      const count = this.#failure?.count ?? 0;
      this.#failure = { error, count: count + 1, retryAt: this.#clock.now() + pauseMs(count) };
    }
  }
}
