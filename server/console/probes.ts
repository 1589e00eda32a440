import { type Clock, Lifetime, within } from '../../lib/async/clock.ts';
import type { Health } from '../../upstream/health.ts';
import type { ServerHealth } from '../../upstream/server-health.ts';
import type { Upstream } from '../../upstream/upstream.ts';

/** How long the console goes on following what a page has shown. An open page asks again well before that. */
export const lingerSeconds = 5;
/** A server that takes longer is shown as not probed yet, and holds up no other. */
const firstAnswerMs = 1000;

/** Keeps members' servers probed while a page shows them, so that each update need not ask them all again. */
export class Probes {
  readonly #health: Health;
  readonly #clock: Clock;
  readonly #followed = new Map<ServerHealth, { stop: () => void; cancelStop: () => void }>();

  constructor(health: Health, clock: Clock, signal: AbortSignal) {
    this.#health = health;
    this.#clock = clock;
    new Lifetime(signal).defer(() => {
      for (const { cancelStop } of this.#followed.values()) cancelStop();
    });
  }

  async keepProbing(upstreams: readonly Upstream[], signal: AbortSignal): Promise<void> {
    const usable = upstreams.filter(({ server }) => !server.connection.problem);
    const servers = [...new Set(usable.map((upstream) => this.#health.ofServer(upstream)))];
    const added = servers.filter((server) => !this.#followed.has(server));
    for (const server of servers) this.#follow(server);
    const haveAnswered = (): boolean => added.every(({ isUp }) => isUp !== undefined);
    await within(this.#clock, firstAnswerMs, this.#health.changes, haveAnswered, signal);
  }

  #follow(server: ServerHealth): void {
    const known = this.#followed.get(server);
    known?.cancelStop();
    const stop = known?.stop ?? server.follow();
    const cancelStop = this.#clock.after(lingerSeconds * 1000, () => {
      this.#followed.delete(server);
      stop();
    });
    this.#followed.set(server, { stop, cancelStop });
  }
}
