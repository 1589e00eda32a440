/** The frame around the tabs: who is looking, and whether the page is up to date. */
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Summary, TabName, Tabs } from '../data/shapes.ts';
import { type Address, linkTo, tabTitles, useAddress } from './address.ts';
import { Export } from './export.tsx';
import { Exports } from './exports.tsx';
import { number } from './format.ts';
import { Members } from './members.tsx';
import { Overview } from './overview.tsx';
import { Badge, Empty, Prose, type TabProps, Time } from './parts.tsx';
import { Refusals } from './refusals.tsx';
import { useUpdates } from './updates.ts';
import { Watches } from './watches.tsx';

const tabs: { [Name in TabName]: (props: TabProps<Name>) => VNode } = {
  overview: Overview,
  refusals: Refusals,
  members: Members,
  watches: Watches,
  exports: Exports,
  export: Export,
};

export function App(): VNode {
  const address = useAddress();
  const [isPaused, setPaused] = useState(false);
  const { latest, trouble } = useUpdates(address, isPaused);
  const { tab, parameters } = address;
  const current = latest?.tab === tab && latest.subject === parameters.path ? latest : undefined;
  useEffect(() => {
    document.title = `${tabTitles[tab]} · wildgate`;
  }, [tab]);

  return (
    <>
      <header>
        <div class="masthead">
          <h1>wildgate</h1>
          <span class="caller">{latest && `as ${latest.summary.caller}`}</span>
          <span class="freshness">
            {latest && !trouble && (
              <Badge tone={isPaused ? 'plain' : 'good'}>
                {isPaused ? (
                  <>
                    Paused at <Time at={latest.receivedAt} />
                  </>
                ) : (
                  'Live'
                )}
              </Badge>
            )}
            <button type="button" onClick={() => setPaused(!isPaused)}>
              {isPaused ? 'Resume' : 'Pause'}
            </button>
          </span>
        </div>
        <Navigation tab={tab} summary={latest?.summary} />
      </header>
      <div class="trouble" role="alert">
        {trouble && (
          <p>
            <b>This page is out of date.</b> {trouble}{' '}
            {latest && (
              <>
                The last update was at <Time at={latest.receivedAt} />.
              </>
            )}
          </p>
        )}
      </div>
      <main class={trouble ? 'stale' : undefined}>
        {latest && <Reach summary={latest.summary} />}
        {current?.content ? (
          <Tab name={tab} content={current.content} summary={current.summary} address={address} />
        ) : current?.problem ? (
          <p class="notice bad">
            <Prose text={current.problem} />
          </p>
        ) : (
          <Empty>Loading…</Empty>
        )}
      </main>
    </>
  );
}

function Tab<Name extends TabName>(props: {
  name: Name;
  content: Tabs[Name];
  summary: Summary;
  address: Address;
}): VNode {
  const Content: (props: TabProps<Name>) => VNode = tabs[props.name];
  return <Content content={props.content} summary={props.summary} address={props.address} />;
}

function Navigation({ tab, summary }: { tab: TabName; summary?: Summary }): VNode {
  const link = (name: TabName, problems = 0): VNode => (
    <a href={linkTo(name)} aria-current={name === (tab === 'export' ? 'exports' : tab) ? 'page' : undefined}>
      {tabTitles[name]} {problems > 0 && <Badge tone="bad">{number(problems)}</Badge>}
    </a>
  );
  return (
    <nav class="tabs" aria-label="Tabs">
      {link('overview')}
      {link('refusals', summary?.refusalGroups)}
      {link('members', summary?.unhealthyMembers)}
      {link('watches')}
      {link('exports')}
    </nav>
  );
}

/** Says whose traffic the page counts, unless that is everybody's. */
function Reach({ summary: { caller, confinement, workers } }: { summary: Summary }): VNode {
  return (
    <>
      {confinement && (
        <p class="notice" role="note">
          This page counts only the requests, refusals and watches of <b>{caller}</b>
          {confinement.length > 0 && (
            <>
              , confined to <code>{confinement.join('; ')}</code>. For a controller's, make a link with the same{' '}
              <code>--name</code>, path and confinement as its kubeconfig
            </>
          )}
          .
        </p>
      )}
      {workers > 1 && (
        <p class="notice" role="note">
          The gateway has {workers} workers. This page shows the traffic of the one that answers it.
        </p>
      )}
    </>
  );
}
