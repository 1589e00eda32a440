import { Readable } from 'node:stream';
import { type Clock, Lifetime, sleep } from '../../../../lib/async/clock.ts';
import { LiveValue } from '../../../../lib/async/live.ts';
import { unavailable } from '../../../../lib/kube/errors.ts';
import type { Upstream } from '../../../../upstream/upstream.ts';
import type { Limit } from '../../../../workspaces/grants/grant.ts';
import { plainQuery } from '../../../../workspaces/kcp/shard-sources.ts';
import { sharedSource } from '../../../../workspaces/sources/cache/shared-source.ts';
import { GrantFilter } from '../../../../workspaces/sources/grant-filter.ts';
import { GrantedSource } from '../../../../workspaces/sources/granted-source.ts';
import { withName } from '../../../../workspaces/sources/member-source.ts';
import { type ListQuery, type Position, type Source, sourceKey } from '../../../../workspaces/sources/source.ts';
import { type Revision, ScriptedStore } from '../../../support/scripted-store.ts';
import type { Dice } from './dice.ts';

const plain = plainQuery({ group: '', version: 'v1', resource: 'configmaps' });
const baseQuery = { ...plain, kind: { ...plain.kind, verbs: ['list', 'watch'] }, heartbeatSeconds: 20 };

/**
 * An API server in memory, behind a network that is slow and can fail. With one workspace it is read as it is, like a
 * cluster of a fleet. With several it is read through their grants, like a kcp shard.
 */
export class Shard {
  readonly key: string;
  readonly workspaces: string[];
  readonly store = new ScriptedStore();
  readonly filter = new LiveValue(GrantFilter.nothing);
  /** By fingerprint. They stand in for the history of bindings, from which any replica can rebuild a filter. */
  readonly #filters = new Map<string, GrantFilter>();
  readonly #clock: Clock;
  readonly #dice: Dice;
  #network: 'open' | 'cut' | 'muted' = 'open';
  #connections = new Lifetime();
  readonly #server = { connection: {}, send: this.#answer.bind(this) };

  constructor(workspaces: string[], clock: Clock, dice: Dice) {
    this.key = sourceKey(workspaces.join());
    this.workspaces = workspaces;
    this.#clock = clock;
    this.#dice = dice;
    this.store.pageLimit = () => dice.pick([1, 2, 5, 500]);
  }

  get hasGrants(): boolean {
    return this.workspaces.length > 1;
  }

  get hasMembers(): boolean {
    return this.filter.value.limits.size > 0;
  }

  /** Without limits, the workspace leaves. */
  grant(workspace: string, limits: Limit[]): void {
    const filter = this.filter.value.with([[workspace, limits]]);
    this.filter.set(filter);
    if (!this.hasGrants && !this.hasMembers) this.#dropConnections();
  }

  /** `muted`: open watches neither deliver nor close, ever again. */
  setNetwork(state: 'open' | 'cut' | 'muted'): void {
    this.#network = state;
    if (state === 'cut') this.#dropConnections();
  }

  /** What a client at `position` should hold; by default, one that has caught up. It shares no logic with the gateway. */
  expected(position?: Position): Revision[] {
    const objects = this.store.at(position && Number(position[0]));
    if (position && !this.hasGrants) return objects;
    return objects.filter((object) => this.shows(object, position && this.#filters.get(position[1]!)));
  }

  shows({ workspace = '', name, labels }: Revision, filter = this.filter.value): boolean {
    return (filter.limits.get(workspace) ?? []).some(
      ({ names, selector }) =>
        (names?.includes(name) ?? true) && (!selector || selector.matchLabels?.colour === labels?.colour),
    );
  }

  /** Its watch cache starts empty, so it takes no watch from an earlier version. */
  restart(): void {
    this.store.oldestWatchable = this.store.version;
    this.#dropConnections();
  }

  /** As a replica makes it for one request. */
  source(request: Pick<ListQuery, 'verb' | 'cache'>): Source {
    const [query, server] = [{ ...baseQuery, ...request }, this.#server];
    const upstream = { name: this.workspaces.join(), server, basePath: '', healthPath: '', clock: this.#clock };
    const source = (narrowing?: object, only?: string) =>
      sharedSource({
        key: this.key,
        upstream: upstream as unknown as Upstream,
        query: narrowing && 'name' in narrowing ? withName(query, String(narrowing.name)) : query,
        keep: ({ workspace }) => only === undefined || workspace === only,
      });
    if (!this.hasGrants) return source();
    return new GrantedSource(this.key, {
      filter: this.filter,
      notSyncedError: () => unavailable(upstream.name, 'its grants are not known'),
      fingerprint: (filter) => {
        this.#filters.set(filter.fingerprint, filter);
        return [filter.fingerprint];
      },
      filterAt: async ([, fingerprint = '']) => this.#filters.get(fingerprint),
      upstream: source,
      upstreamOfMember: (id) => source(undefined, id),
      clock: this.#clock,
    });
  }

  #dropConnections(): void {
    this.#connections.end(new Error('connection reset'));
    this.#connections = new Lifetime();
  }

  async #answer({ path }: { path: string }, _token: unknown, signal: AbortSignal) {
    const parameters = new URLSearchParams(path.split('?')[1]);
    await this.#travel(signal);
    if (this.#network !== 'open' || !(this.hasGrants || this.hasMembers)) throw new Error('connection refused');
    const { code, body } = parameters.has('watch') ? { code: 200, body: undefined } : this.store.list(parameters);
    const packets = this.#carry(body, parameters, signal);
    return { code, headers: {}, body: Readable.from(packets) };
  }

  async *#carry(list: string | undefined, parameters: URLSearchParams, signal: AbortSignal): AsyncGenerator<Buffer> {
    const connection = new Lifetime(signal).endWith(this.#connections.signal);
    try {
      for await (const text of list ? [list] : this.store.watch(parameters, this.#clock, connection.signal)) {
        // A packet may end anywhere.
        const split = this.#dice.below(text.length);
        for (const packet of [text.slice(0, split), text.slice(split)]) {
          if (this.#network === 'muted' && !list) await sleep(this.#clock, 3_600_000, connection.signal);
          await this.#travel(connection.signal);
          yield Buffer.from(packet);
        }
      }
      connection.signal.throwIfAborted();
    } finally {
      connection.end();
    }
  }

  async #travel(signal: AbortSignal): Promise<void> {
    const ms = this.#dice.pick([0, 0, 0, 5, 40]);
    if (ms > 0) await sleep(this.#clock, ms, signal);
    signal.throwIfAborted();
  }
}
