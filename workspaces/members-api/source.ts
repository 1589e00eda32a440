import { LRUCache } from 'lru-cache';
import { derive, type Live, until } from '../../lib/async/live.ts';
import { JsonNode } from '../../lib/codec/json.ts';
import type { Form } from '../../lib/kube/accept.ts';
import { badParameter, expired } from '../../lib/kube/errors.ts';
import type { Change, Item } from '../../lib/kube/item.ts';
import { matchesLabels, parseLabelSelector } from '../../lib/kube/selectors.ts';
import { type Batch, fingerprint, type ListQuery, type Source, sourceKey } from '../sources/source.ts';
import { memberCells, memberColumns, type MemberObject } from './member-kind.ts';

type Members = readonly MemberObject[];

/**
 * Member lists that were sent to clients, by their digest, which is also their position. A watch resumes from one that this replica
 * remembers or has now, and gets 410 from any other.
 */
export class RecentStates extends LRUCache<string, Members> {
  constructor() {
    super({ maxSize: 100_000, sizeCalculation: (members) => members.length + 10 });
  }
}

/** Member objects as a source, so that they are listed, paged and watched like any resource. */
export function membersSource(all: Live<Members>, query: ListQuery, recent: RecentStates): Source {
  const isSelected = selection(query);
  const selected = derive(all, (members) => members.filter(isSelected));
  const remember = (members: Members): string => {
    const digest = fingerprint(members.map(({ metadata }) => metadata.resourceVersion).join(), 18);
    recent.set(digest, members);
    return digest;
  };
  const recall = (digest: string): Members => {
    const members = remember(selected.value) === digest ? selected.value : recent.get(digest);
    if (!members) throw expired('member', 'the members have changed');
    return members;
  };

  return {
    key: sourceKey('members'),
    async list({ limit, at, continue: token }) {
      const members = at ? recall(at[0]) : selected.value;
      const end = Number(token ?? 0) + limit;
      const items = members.slice(end - limit, end).map((member) => memberItem(member, query.form));
      const next = end < members.length ? String(end) : undefined;
      return { position: [remember(members)], continue: next, size: items.length, items, columns: memberColumns };
    },
    async *watch([digest], signal): AsyncGenerator<Batch> {
      let held = recall(digest);
      do {
        const changes = difference(held, selected.value, query.form);
        held = selected.value;
        yield { changes, position: [remember(held)] };
      } while (await until(selected, (members) => members !== held, signal));
    },
  };
}

export function memberItem(member: MemberObject, form: Form): Item {
  const { metadata } = member;
  const partial = form.as === 'PartialObjectMetadata' && {
    apiVersion: `meta.k8s.io/${form.version}`,
    kind: form.as,
    metadata,
  };
  const row = form.as === 'Table' ? { columns: memberColumns, cells: memberCells(member) } : undefined;
  return { workspace: metadata.name, object: JsonNode.of(partial || member), row };
}

function selection({ labelSelector, fields }: ListQuery): (member: MemberObject) => boolean {
  const requirements = parseLabelSelector(labelSelector);
  const other = fields.find(({ field }) => field !== 'metadata.name');
  if (other) throw badParameter('fieldSelector', other.field, 'Members can be selected only by metadata.name');
  return ({ metadata }) =>
    matchesLabels(requirements, metadata.labels) &&
    fields.every(({ equal, value }) => (metadata.name === value) === equal);
}

function difference(before: Members, after: Members, form: Form): Change[] {
  const gone = new Map(before.map((member) => [member.metadata.name, member]));
  const changes: Change[] = [];
  for (const member of after) {
    const { name, resourceVersion } = member.metadata;
    const old = gone.get(name);
    gone.delete(name);
    if (old?.metadata.resourceVersion !== resourceVersion)
      changes.push({ type: old ? 'MODIFIED' : 'ADDED', item: memberItem(member, form) });
  }
  return [
    ...changes,
    ...Array.from(gone.values(), (member): Change => ({ type: 'DELETED', item: memberItem(member, form) })),
  ];
}
