import { createHash } from 'node:crypto';
import { Lifetime, within } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import { apiVersionOf } from '../../lib/kube/resource.ts';
import type { Labels } from '../../lib/kube/selectors.ts';
import { type Health, type Readiness, unknownReadiness } from '../../upstream/health.ts';
import type { ServerHealth } from '../../upstream/server-health.ts';
import type { Workspace } from '../membership.ts';
import { fingerprint } from '../sources/source.ts';
import type { VirtualWorkspaceClient } from '../virtual-workspace-client.ts';
import { memberKind, type MemberObject } from './member-kind.ts';
import { RecentStates } from './source.ts';

/** A little longer than it takes to find that a server is silent. */
const firstProbeMs = 5000;

/** Describes members as Member objects. */
export class MembersApi {
  readonly recent = new RecentStates();
  readonly #health: Health;
  readonly #settings: Readonly<Record<string, { labels?: Labels }>>;

  /** `settings` are by context name on a fleet, and by path or id on kcp. */
  constructor(settings: Readonly<Record<string, { labels?: Labels }>>, health: Health) {
    this.#health = health;
    this.#settings = settings;
  }

  /**
   * The members that the caller may see, until `signal` aborts. Resolves once each server has been probed.
   * Without `probing`, no server is asked, and each member's readiness stays unknown.
   */
  async follow(
    virtualWorkspace: VirtualWorkspaceClient,
    signal: AbortSignal,
    { probing = true } = {},
  ): Promise<Live<readonly MemberObject[]>> {
    const objects = new LiveValue<readonly MemberObject[]>([]);
    const followed = new Map<ServerHealth, Lifetime>();
    const readinessOf = ({ upstream }: Workspace): Readiness =>
      probing ? this.#health.readinessOf(upstream) : unknownReadiness;
    const update = (): void => {
      if (signal.aborted) return;
      const members = virtualWorkspace.members();
      const servers = new Set(probing ? members.map(({ upstream }) => this.#health.ofServer(upstream)) : []);
      for (const [server, lifetime] of followed) if (!servers.has(server) && followed.delete(server)) lifetime.end();
      for (const server of servers)
        if (!followed.has(server)) followed.set(server, new Lifetime(signal).defer(server.follow()));
      const { wholeClusters } = virtualWorkspace.traits;
      objects.set(members.map((member) => this.#describe(member, readinessOf(member), wholeClusters)));
    };
    const lifetime = new Lifetime(signal).defer(virtualWorkspace.onChange(update));
    if (probing) lifetime.defer(this.#health.changes.subscribe(update));
    update();

    const probed = (all: readonly MemberObject[]): boolean =>
      all.every(({ status }) => status.conditions[0].status !== 'Unknown');
    if (probing)
      await within(virtualWorkspace.home.discoveryCache.upstream.clock, firstProbeMs, objects, probed, signal);
    return objects;
  }

  #describe(
    { id, path, context, shard, upstream }: Workspace,
    readiness: Readiness,
    showsServer: boolean,
  ): MemberObject {
    const { origin, ca } = upstream.server.connection;
    const server = showsServer
      ? { url: origin + upstream.basePath, caData: ca && Buffer.from(ca).toString('base64') }
      : undefined;
    const spec = { id, path, shard, server };
    const labels = (this.#settings[context ?? path ?? id] ?? this.#settings[context ?? id])?.labels ?? {};
    // Replicas share no counter, so the resource version is a hash of the content.
    const resourceVersion = `1${fingerprint(JSON.stringify([spec, labels, readiness.reason]), 15)}`;
    const uid = createHash('sha256')
      .update(id)
      .digest('hex')
      .replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
    return {
      apiVersion: apiVersionOf(memberKind),
      kind: memberKind.kind,
      metadata: { name: id, uid, resourceVersion, labels, annotations: { [clusterAnnotation]: id } },
      spec,
      status: { conditions: [{ type: 'Ready', ...readiness }] },
    };
  }
}
