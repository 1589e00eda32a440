import type { VNode } from 'preact';
import type { ShardRow, WatchRow } from '../data/shapes.ts';
import { bytes, duration, number } from './format.ts';
import { Badge, Empty, Pager, PlaceLink, Search, Section, Table, type TabProps } from './parts.tsx';
import { EventPlot } from './plot.tsx';

const headings = ['Caller', 'Resource', 'Members', 'Age', 'Events', 'Bytes', 'Lag', 'Shared'];

export const Watches = ({ content, summary, address }: TabProps<'watches'>): VNode => (
  <>
    <EventPlot traffic={content.traffic} />
    <Section
      title="Open watches, logs and tunnels"
      note="Lag is how long the oldest unsent change has waited for the client. A shared watch reads the watch cache, and has no upstream watch of its own."
    >
      <div class="filters">
        <Search address={address} hint="Caller, resource or namespace" />
      </div>
      {content.total > 0 ? (
        <Table label="Watches" headings={headings}>
          {content.rows.map((watch) => (
            <Watch key={watch.id} watch={watch} now={summary.now} />
          ))}
        </Table>
      ) : (
        <Empty>{address.parameters.search ? 'No watch matches.' : 'None is open.'}</Empty>
      )}
      <Pager paged={content} address={address} />
    </Section>
    {content.shards.length > 0 && <Shards shards={content.shards} />}
  </>
);

const namesOf = ({ count, names }: WatchRow['members']): string =>
  count > names.length ? `${names.join(', ')} and ${number(count - names.length)} more` : names.join(', ') || 'none';

function Watch({ watch, now }: { watch: WatchRow; now: number }): VNode {
  const { progress } = watch;
  return (
    <tr>
      <th scope="row">{watch.caller}</th>
      <td>
        {watch.resource}
        <div class="quiet">
          <PlaceLink place={watch.place} />
          {watch.namespace && `, namespace ${watch.namespace}`}
        </div>
      </td>
      <td>{namesOf(watch.members)}</td>
      <td class="figures-only">{duration(now - watch.openedAt)}</td>
      {progress ? (
        <>
          <td class="figures-only">{number(progress.events)}</td>
          <td class="figures-only">{bytes(progress.bytes)}</td>
          <td class="figures-only">
            {progress.lagMs >= 1000 ? <Badge tone="warn">{duration(progress.lagMs)}</Badge> : `${progress.lagMs} ms`}
          </td>
          <td class="figures-only">{progress.shared}</td>
        </>
      ) : (
        <td colSpan={4} class="quiet">
          Counted only for watches
        </td>
      )}
    </tr>
  );
}

const Shards = ({ shards }: { shards: ShardRow[] }): VNode => (
  <Section title="Controller shards" note="No controller serves the members of a shard that has no watch.">
    <Table label="Shards" headings={['Shard', 'Virtual workspace', 'Open watches', 'Members']}>
      {shards.map(({ place, shard, watches, members }) => (
        <tr key={place.path + shard}>
          <th scope="row">{shard}</th>
          <td>
            <PlaceLink place={place} />
          </td>
          <td>{watches > 0 ? number(watches) : <Badge tone="bad">none</Badge>}</td>
          <td>{namesOf(members)}</td>
        </tr>
      ))}
    </Table>
  </Section>
);
