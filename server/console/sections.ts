/** The console's content. */
import type { ControllerShard } from '../../auth/caller.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { formatLabelSelector, requirementsOf } from '../../lib/kube/selectors.ts';
import { controllerShardOf } from '../../workspaces/controller-shards.ts';
import type { Grant, Rule } from '../../workspaces/grants/grant.ts';
import type { MemberObject } from '../../workspaces/members-api/member-kind.ts';
import { formatEndpoint } from '../../workspaces/virtual/address.ts';
import type { Endpoint } from '../../workspaces/virtual/definitions.ts';
import type { OpenStream } from '../open-streams.ts';
import type { Overview } from '../overview.ts';
import { activitySeconds, type Second } from './activity.ts';
import { type Content, type Html, html, table } from './html.ts';

const titleOf = (endpoint: Endpoint): string => formatEndpoint(endpoint) || '/';

export function plotSection(history: readonly Second[]): Html {
  const [width, height] = [960, 120];
  const peak = Math.max(5, ...history.map(({ requests }) => requests));
  const step = width / history.length;
  const bars = (key: keyof Second): Html[] =>
    history.flatMap((second, index) => {
      const size = (second[key] / peak) * height;
      return size === 0
        ? []
        : html`<rect class="${key}" x="${index * step}" y="${height - size}" width="${step - 1}" height="${size}"/>`;
    });
  const total = (key: keyof Second): number => history.reduce((sum, second) => sum + second[key], 0);
  return html`<section id="activity">
    <h2>Requests</h2>
    <p class="quiet">The last ${activitySeconds} s: <b class="requests">${total('requests')} requests</b>,
      <b class="errors">${total('errors')} errors</b>. The top is ${peak} a second.</p>
    <svg viewBox="0 0 ${width} ${height}" role="img" aria-label="Requests and errors a second">${bars('requests')}${bars('errors')}</svg>
  </section>`;
}

export function workspaceSection({ virtualWorkspace, members }: Overview, streams: readonly OpenStream[]): Html {
  const title = titleOf(virtualWorkspace.endpoint);
  const claims = virtualWorkspace.traits.exportsKinds ? virtualWorkspace.baseline.offered : [];
  const headings = ['Member', 'Health', 'Labels', ...claims.map(resourceOf)];
  const rows = members.map(({ metadata, spec, status }) => {
    const [{ status: ready, reason, message }] = status.conditions;
    return [
      html`${spec.path ?? spec.id} <span class="quiet">${spec.path !== spec.id && spec.id} ${spec.shard}</span>`,
      html`<span class="${ready === 'True' ? 'good' : 'errors'}" title="${message}">${reason}</span>`,
      Object.entries(metadata.labels)
        .map(([key, value]) => `${key}=${value}`)
        .join(', '),
      ...claims.map((claim) => claimCell(virtualWorkspace.memberById(spec.id)?.grant ?? [], claim)),
    ];
  });
  const unsynced = virtualWorkspace.unsynced().length;
  const own = streams.filter(({ endpoint }) => titleOf(endpoint) === title);
  return html`<section data-workspace="${title}">
    <h2><code>${title}</code> <span class="quiet">home: ${virtualWorkspace.home.name}</span></h2>
    ${table(headings, rows, 'No members.')}
    ${unsynced > 0 && html`<p class="errors">${unsynced} more servers have not answered, and may hold members.</p>`}
    ${shardTable(members, own)}
  </section>`;
}

const resourceOf = ({ groups: [group = ''], resources: [resource = ''] }: Rule): string =>
  resourceName({ group, resource });

function claimCell(grant: Grant, claim: Rule): Content {
  const rules = grant.filter((rule) => resourceOf(rule) === resourceOf(claim));
  if (rules.length === 0) return html`<span class="quiet">not granted</span>`;
  return rules.map(({ verbs, selector, names }) => {
    const which = selector ? formatLabelSelector(requirementsOf(selector)) : names?.join(', ');
    return html`<div>${verbs.includes('*') ? 'all verbs' : verbs.join(', ')} <span class="quiet">${which}</span></div>`;
  });
}

/** Controller shards are inferred from open watches. A shard without any has members that no controller serves. */
function shardTable(members: readonly MemberObject[], streams: readonly OpenStream[]): Content {
  const shards = streams.flatMap(({ caller }) => caller.scope.shard ?? []);
  const byCount = new Map<number, ControllerShard>(shards.map((shard) => [shard.count, shard]));
  const rows = [...byCount.values()].flatMap((layout) => {
    const owners = members.map(({ spec }) => ({ name: spec.path ?? spec.id, index: controllerShardOf(spec, layout) }));
    return Array.from({ length: layout.count }, (_, index) => {
      const watches = shards.filter((shard) => shard.count === layout.count && shard.index === index).length;
      const names = owners.filter((owner) => owner.index === index).map(({ name }) => name);
      return [
        `${index}/${layout.count}`,
        watches || html`<span class="errors">none</span>`,
        names.slice(0, 20).join(', ') + (names.length > 20 ? `, and ${names.length - 20} more` : ''),
      ];
    });
  });
  return rows.length > 0 && table(['Shard', 'Open watches', 'Members'], rows, '');
}

export function streamSection(streams: readonly OpenStream[]): Html {
  const counts = new Map<string, number>();
  for (const { caller, endpoint, request } of streams) {
    const what = [resourceName(request), request.subresource].filter(Boolean).join('/');
    const key = JSON.stringify([caller.user.name, titleOf(endpoint), what, request.namespace ?? 'all']);
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  const rows = [...counts]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, count]) => [...(JSON.parse(key) as string[]), count]);
  return html`<section id="watches">
    <h2>Open watches and tunnels</h2>
    ${table(['Caller', 'Virtual workspace', 'Resource', 'Namespace', 'Count'], rows, 'None.')}
  </section>`;
}
