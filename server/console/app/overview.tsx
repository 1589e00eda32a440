import type { VNode } from 'preact';
import { recentMinutes } from '../data/shapes.ts';
import { linkTo } from './address.ts';
import { counted, number } from './format.ts';
import { MemberTable } from './members.tsx';
import { Prose, Section, type TabProps, type Tone } from './parts.tsx';
import { EventPlot, RequestPlot } from './plot.tsx';
import { RefusalList } from './refusals.tsx';

const Figure = (props: { href: string; tone: Tone; value: string; caption: string }): VNode => (
  <a class={`card figure ${props.tone}`} href={props.href}>
    <b>{props.value}</b> {props.caption}
  </a>
);

export function Overview({ content, summary }: TabProps<'overview'>): VNode {
  const { members, unhealthyMembers, membersProblem, refusalGroups, watches, now } = summary;
  const more = (count: number, href: string): VNode | false =>
    count > 0 && (
      <p>
        <a href={href}>Show {number(count)} more</a>
      </p>
    );
  return (
    <>
      <div class="figures">
        <Figure
          href={linkTo('members')}
          tone={unhealthyMembers > 0 || membersProblem ? 'bad' : 'good'}
          value={membersProblem ? 'Members unknown' : counted(members, 'member')}
          caption={
            membersProblem ? 'see below' : `${unhealthyMembers > 0 ? number(unhealthyMembers) : 'none'} unhealthy`
          }
        />
        <Figure
          href={linkTo('refusals')}
          tone={refusalGroups > 0 ? 'bad' : 'good'}
          value={refusalGroups > 0 ? counted(refusalGroups, 'kind of refusal', 'kinds of refusal') : 'No refusals'}
          caption={`in the last ${recentMinutes} minutes`}
        />
        <Figure href={linkTo('watches')} tone="plain" value={counted(watches, 'watch', 'watches')} caption="open now" />
      </div>
      {membersProblem && (
        <p class="notice bad">
          <Prose text={membersProblem} />
        </p>
      )}
      <div class="plots">
        <RequestPlot traffic={content.traffic} />
        <EventPlot traffic={content.traffic} />
      </div>
      {content.refusals.length > 0 && (
        <Section title="Recent refusals">
          <RefusalList groups={content.refusals} now={now} />
          {more(refusalGroups - content.refusals.length, linkTo('refusals'))}
        </Section>
      )}
      {content.unhealthy.length > 0 && (
        <Section title="Unhealthy members">
          <MemberTable members={content.unhealthy} now={now} />
          {more(unhealthyMembers - content.unhealthy.length, linkTo('members'))}
        </Section>
      )}
    </>
  );
}
