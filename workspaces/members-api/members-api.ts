import { createHash } from 'node:crypto';
import { Lifetime, within } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import { apiVersionOf } from '../../lib/kube/resource.ts';
import type { Labels } from '../../lib/kube/selectors.ts';
import { type Health, unknownReadiness } from '../../upstream/health.ts';
import type { ServerHealth } from '../../upstream/server-health.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Workspace } from '../membership.ts';
import { fingerprint } from '../sources/source.ts';
import type { VirtualWorkspaceClient } from '../virtual-workspace-client.ts';
import { memberKind, type MemberObject, type MemberReadiness } from './member-kind.ts';
import { RecentStates } from './source.ts';

/** A little longer than it takes to find that a server is silent. */
const firstProbeMs = 5000;

/** Describes members as Member objects. */
export class MembersApi {
  readonly recent = new RecentStates();
  readonly #health: Health;

  constructor(health: Health) {
    this.#health = health;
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
    const described = new WeakMap<Workspace, { readiness: MemberReadiness; labels: Labels; object: MemberObject }>();
    const probedAs = oneProbeForEachShard();
    const readinessOf = (upstream: Upstream): MemberReadiness => {
      const { problem } = upstream.server.connection;
      if (problem) return { status: 'False', reason: 'Misconfigured', message: problem };
      return probing ? this.#health.readinessOf(upstream) : unknownReadiness;
    };
    const update = (): void => {
      if (signal.aborted) return;
      const members = virtualWorkspace.members();
      const upstreams = probedAs(members);
      const servers = new Set(probing ? upstreams.map((upstream) => this.#health.ofServer(upstream)) : []);
      for (const [server, lifetime] of followed) if (!servers.has(server) && followed.delete(server)) lifetime.end();
      for (const server of servers)
        if (!followed.has(server)) followed.set(server, new Lifetime(signal).defer(server.follow()));
      const { wholeClusters } = virtualWorkspace.traits;
      const labelsOf = (workspace: Pick<Workspace, 'id' | 'path'>): Labels => virtualWorkspace.labelsOf(workspace).all;
      const served = members.map((member, index) => {
        const [labels, readiness] = [labelsOf(member), readinessOf(upstreams[index] ?? member.upstream)];
        const known = described.get(member);
        if (known?.labels === labels && known.readiness === readiness) return known.object;
        const object = describe(specOf(member, wholeClusters), labels, readiness, member.phase);
        described.set(member, { labels, readiness, object });
        return object;
      });
      const leftOut = virtualWorkspace
        .leftOut()
        .map(({ id, path = id, problem }) =>
          describe({ id, path }, labelsOf({ id, path }), { status: 'False', reason: 'LeftOut', message: problem }),
        );
      objects.set([...served, ...leftOut].sort((a, b) => (a.spec.id < b.spec.id ? -1 : 1)));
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
}

/**
 * Behind kcp's front-proxy each workspace has a `/readyz` of its own, which answers for its shard. So this gives each
 * member's upstream with the health path of the first member on the same shard.
 */
function oneProbeForEachShard(): (members: readonly Workspace[]) => Upstream[] {
  const copies = new WeakMap<Upstream, Upstream>();
  return (members) => {
    const paths = new Map<string | undefined, string>();
    for (const { shard, phase = 'Ready', upstream } of members)
      if (shard !== undefined && phase === 'Ready' && !paths.has(shard)) paths.set(shard, upstream.healthPath);
    return members.map(({ shard, upstream }) => {
      const healthPath = paths.get(shard) ?? upstream.healthPath;
      if (healthPath === upstream.healthPath) return upstream;
      if (copies.get(upstream)?.healthPath !== healthPath) copies.set(upstream, { ...upstream, healthPath });
      return copies.get(upstream) ?? upstream;
    });
  };
}

function specOf({ id, path, type, shard, upstream }: Workspace, showsServer: boolean): MemberObject['spec'] {
  const { origin, ca, problem } = upstream.server.connection;
  const server = { url: origin + upstream.basePath, caData: ca && Buffer.from(ca).toString('base64') };
  return { id, path, type, shard, server: showsServer && !problem ? server : undefined };
}

function describe(
  spec: MemberObject['spec'],
  labels: Labels,
  readiness: MemberReadiness,
  phase?: string,
): MemberObject {
  const { id } = spec;
  const { reason, message } = readiness;
  const state = reason === 'LeftOut' || reason === 'Misconfigured' ? [reason, message] : reason;
  // Replicas share no counter, so the resource version is a hash of the content.
  const resourceVersion = `1${fingerprint(JSON.stringify([spec, labels, state]) + (phase ?? ''), 15)}`;
  const uid = createHash('sha256')
    .update(id)
    .digest('hex')
    .replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
  return {
    apiVersion: apiVersionOf(memberKind),
    kind: memberKind.kind,
    metadata: { name: id, uid, resourceVersion, labels, annotations: { [clusterAnnotation]: id } },
    spec,
    status: { phase, conditions: [{ type: 'Ready', ...readiness }] },
  };
}
