import type { VNode } from 'preact';
import type { MemberHealth, MemberRow, Unsynced } from '../data/shapes.ts';
import { counted } from './format.ts';
import { Ago, Badge, Choice, Empty, Pager, Prose, Search, Section, Table, type TabProps } from './parts.tsx';

export function Members({ content, summary, address }: TabProps<'members'>): VNode {
  const { place, places, rows } = content;
  return (
    <Section
      title={`Members of ${place.path === '/' ? 'the root' : place.title}`}
      note={
        <>
          Served at <code>{place.path}</code>. Its home is the workspace {place.home}. Unhealthy members come first.
        </>
      }
    >
      <div class="filters">
        <Search address={address} hint="Name, label, shard or health" />
        {places.length > 1 && (
          <Choice
            label="Virtual workspace"
            value={place.path}
            options={places.map(({ path, title, home, members, unhealthy }) => [
              path,
              `${title}${path === '/' ? '' : ` in ${home}`} (${counted(members, 'member')}${unhealthy > 0 ? `, ${unhealthy} unhealthy` : ''})`,
            ])}
            onChange={(path) => address.change({ in: path })}
          />
        )}
      </div>
      <UnsyncedNotice unsynced={content.unsynced} />
      {rows.length > 0 ? (
        <MemberTable members={rows} now={summary.now} />
      ) : (
        <Empty>{address.parameters.search ? 'No member matches.' : 'It has no members.'}</Empty>
      )}
      <Pager paged={content} address={address} />
    </Section>
  );
}

export const UnsyncedNotice = ({ unsynced: { count, names } }: { unsynced: Unsynced }): VNode | null =>
  count === 0 ? null : (
    <p class="notice bad">
      {counted(count, 'server has', 'servers have')} not answered yet, and may hold further members
      {names.length > 0 && `: ${names.join(', ')}`}.
    </p>
  );

export const MemberTable = ({ members, now }: { members: MemberRow[]; now: number }): VNode => (
  <Table label="Members" headings={['Member', 'Health', 'Labels']}>
    {members.map((member) => (
      <tr key={member.id}>
        <MemberName member={member} />
        <td class="main">
          <Health health={member.health} now={now} />
        </td>
        <td class="labels">
          {member.labels.map((label) => (
            <>
              <span class="chip">{label}</span>{' '}
            </>
          ))}
        </td>
      </tr>
    ))}
  </Table>
);

export const MemberName = ({ member: { id, name, shard } }: { member: MemberRow }): VNode => (
  <th scope="row">
    {name}
    {name !== id && <div class="quiet">{id}</div>}
    {shard && <div class="quiet">on {shard}</div>}
  </th>
);

const tones = { ready: 'good', unknown: 'plain', failing: 'bad' } as const;

export function Health({ health, now }: { health: MemberHealth; now: number }): VNode {
  const { state, reason, cause, since } = health;
  return (
    <>
      <Badge tone={tones[state]}>{reason}</Badge>
      {since !== undefined && (
        <span class="quiet">
          {' '}
          since <Ago at={since} now={now} />
        </span>
      )}
      {cause && (
        <p>
          <Prose text={cause} />
        </p>
      )}
      {state === 'failing' && <LastKnown lastKnown={health.lastKnown} now={now} />}
    </>
  );
}

function LastKnown({ lastKnown, now }: { lastKnown: MemberHealth['lastKnown']; now: number }): VNode {
  if (!lastKnown) return <p class="quiet">Lists that accept an older state get any last-known objects.</p>;
  if (lastKnown.resources.length === 0)
    return <p class="quiet">No last-known objects are served: the watch cache holds none.</p>;
  return (
    <p class="quiet">
      Last-known objects are served to lists that accept an older state: {lastKnown.resources.join(', ')}.
      {lastKnown.servedAt !== undefined && (
        <>
          {' '}
          The latest such list was at <Ago at={lastKnown.servedAt} now={now} />.
        </>
      )}
    </p>
  );
}
