import type { ComponentChildren, VNode } from 'preact';
import { recentMinutes, type RefusalGroup, refusalFilters } from '../data/shapes.ts';
import { linkTo } from './address.ts';
import { counted } from './format.ts';
import { Ago, Badge, Choice, Empty, Pager, PlaceLink, Prose, Search, Section, type TabProps, Time } from './parts.tsx';

export function Refusals({ content, summary, address }: TabProps<'refusals'>): VNode {
  const { parameters, change } = address;
  const isFiltered = ['search', 'recent', ...refusalFilters].some((name) => parameters[name]);
  return (
    <Section
      title="Refusals and failures"
      note="Grouped by caller, request and cause. Routine 404s and 409s are left out."
    >
      <div class="filters">
        <Search address={address} hint="Reason, name or request id" />
        {refusalFilters.map((field) => (
          <Choice
            label={field.charAt(0).toUpperCase() + field.slice(1)}
            value={parameters[field] ?? ''}
            options={[['', 'Any'], ...content.choices[field].map((each) => [each, each] as const)]}
            onChange={(value) => change({ [field]: value })}
          />
        ))}
        <Choice
          label="Time"
          value={parameters.recent ?? ''}
          options={[
            ['', 'Last hour'],
            ['yes', `Last ${recentMinutes} minutes`],
          ]}
          onChange={(recent) => change({ recent })}
        />
      </div>
      {content.total > 0 ? (
        <RefusalList groups={content.rows} now={summary.now} />
      ) : isFiltered ? (
        <Empty>
          No refusal matches. <a href={linkTo('refusals')}>Clear the filters</a>
        </Empty>
      ) : (
        <Empty>Nothing was refused in the last hour.</Empty>
      )}
      <Pager paged={content} address={address} />
    </Section>
  );
}

export const RefusalList = ({ groups, now }: { groups: RefusalGroup[]; now: number }): VNode => (
  <div>
    {groups.map((group) => (
      <Refusal key={group.id} group={group} now={now} />
    ))}
  </div>
);

function Refusal({ group, now }: { group: RefusalGroup; now: number }): VNode {
  const { type, code, verb, resource, workspace, object, place, count } = group;
  const fact = (term: string, value: ComponentChildren): ComponentChildren =>
    value && (
      <div>
        <dt>{term}</dt> <dd>{value}</dd>
      </div>
    );
  return (
    <article class="entry">
      <div class="entry-head">
        <h3>
          <Badge tone={code.startsWith('5') || code === '401' || code === '403' ? 'bad' : 'warn'}>{code}</Badge>{' '}
          {type === 'review' && 'Webhook review: '}
          {verb} {resource || object}
          {workspace && ` in ${workspace}`}
        </h3>
        <span class="quiet">
          {count > 1 && `${counted(count, 'time')}, last at `}
          <Ago at={group.lastAt} now={now} />
        </span>
      </div>
      <p class="reason">
        <Prose text={group.reason} />
      </p>
      <p class="fix">
        <b>Fix:</b> <Prose text={group.fix} />
      </p>
      <dl class="facts">
        {fact('Caller', group.caller)}
        {fact('Through', place && <PlaceLink place={place} />)}
        {fact('Object', resource && object)}
        {fact('First at', count > 1 && <Time at={group.firstAt} />)}
        {fact('Request id', group.requestId)}
      </dl>
    </article>
  );
}
