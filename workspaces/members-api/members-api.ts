import { createHash } from 'node:crypto';
import { Lifetime, within } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import { apiVersionOf } from '../../lib/kube/resource.ts';
import type { Labels } from '../../lib/kube/selectors.ts';
import { Health, type Readiness, unknownReadiness } from '../../upstream/health.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Workspace } from '../membership.ts';
import { fingerprint } from '../sources/source.ts';
import type { VirtualWorkspaceClient } from '../virtual-workspace-client.ts';
import { memberKind, type MemberObject } from './member-kind.ts';
import { RecentStates } from './source.ts';

/** A little longer than a probe may take. */
const firstProbeMs = 3500;

/** Describes members as Member objects. */
export class MembersApi {
  readonly health = new Health();
  readonly recent = new RecentStates();
  readonly #settings: Readonly<Record<string, { labels?: Labels }>>;

  /** `settings` are by context name on a fleet, and by path or id on kcp. */
  constructor(settings: Readonly<Record<string, { labels?: Labels }>>) {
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
    const probes = new Map<Upstream['server'], { readiness: Live<Readiness>; lifetime: Lifetime }>();
    const readinessOf = ({ upstream }: Workspace): Readiness => {
      if (!probing) return unknownReadiness;
      let probe = probes.get(upstream.server);
      if (!probe) {
        const lifetime = new Lifetime(signal);
        probe = { readiness: this.health.follow(upstream, lifetime.signal), lifetime };
        probes.set(upstream.server, probe);
        lifetime.defer(probe.readiness.subscribe(update));
      }
      return probe.readiness.value;
    };
    const update = (): void => {
      if (signal.aborted) return;
      const members = virtualWorkspace.members();
      const servers = new Set(members.map(({ upstream }) => upstream.server));
      for (const [server, { lifetime }] of probes) if (!servers.has(server) && probes.delete(server)) lifetime.end();
      objects.set(
        members.map((member) => this.#describe(member, readinessOf(member), virtualWorkspace.traits.wholeClusters)),
      );
    };
    new Lifetime(signal).defer(virtualWorkspace.onChange(update));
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
    const resourceVersion = `1${fingerprint(JSON.stringify([spec, labels, readiness.status]), 15)}`;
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
