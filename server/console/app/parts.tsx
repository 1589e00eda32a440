/** The pieces that several tabs share. */
import type { ComponentChildren, VNode } from 'preact';
import { useId } from 'preact/hooks';
import type { Paged, Place, Summary, Tabs, TabName } from '../data/shapes.ts';
import { type Address, linkTo } from './address.ts';
import { clockTime, duration, number } from './format.ts';

export interface TabProps<Name extends TabName> {
  content: Tabs[Name];
  summary: Summary;
  address: Address;
}

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export const Badge = ({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode => (
  <span class={`badge ${tone}`}>{children}</span>
);

export function Section(props: { title: string; note?: ComponentChildren; children: ComponentChildren }): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <h2 id={id}>{props.title}</h2>
      {props.note && <p class="quiet">{props.note}</p>}
      {props.children}
    </section>
  );
}

export const Empty = ({ children }: { children: ComponentChildren }): VNode => <p class="empty">{children}</p>;

/** A table that scrolls sideways on a narrow screen, by touch or by keyboard. */
export const Table = (props: { label: string; headings: string[]; children: ComponentChildren }): VNode => (
  <div class="scrolls" role="group" aria-label={props.label} tabIndex={0}>
    <table class={props.headings.length > 4 ? 'wide' : undefined}>
      <thead>
        <tr>
          {props.headings.map((heading) => (
            <th scope="col">{heading}</th>
          ))}
        </tr>
      </thead>
      <tbody>{props.children}</tbody>
    </table>
  </div>
);

export const Time = ({ at }: { at: number }): VNode => (
  <time dateTime={new Date(at).toISOString()}>{clockTime(at)}</time>
);

export const Ago = ({ at, now }: { at: number; now: number }): VNode => (
  <span>
    <Time at={at} /> ({duration(now - at)} ago)
  </span>
);

/** Text in which backticks mark commands, as in the gateway's messages. */
export const Prose = ({ text }: { text: string }): VNode => (
  <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part))}</>
);

export const PlaceLink = ({ place }: { place: Place }): VNode => (
  <a href={place.isExport ? linkTo('export', { path: place.path }) : linkTo('members', { in: place.path })}>
    {place.title}
  </a>
);

export const Search = ({ address, hint }: { address: Address; hint: string }): VNode => (
  <label class="field search">
    Search
    <input
      type="search"
      placeholder={hint}
      value={address.parameters.search ?? ''}
      onInput={({ currentTarget }) => address.change({ search: currentTarget.value })}
    />
  </label>
);

interface ChoiceProps {
  label: string;
  value: string;
  options: (readonly [value: string, text: string])[];
  onChange: (value: string) => void;
}

export function Choice({ label, value, options, onChange }: ChoiceProps): VNode {
  const id = useId();
  // What was chosen may have left the data, and must not look as if no filter were set.
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value] as const];
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
        {all.map(([each, text]) => (
          <option key={each} value={each} selected={each === value}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Pager({ paged, address }: { paged: Paged<unknown>; address: Address }): VNode | null {
  const { total, page, pageSize } = paged;
  if (total <= pageSize) return null;
  const last = Math.ceil(total / pageSize);
  // A button that is really disabled would drop the keyboard's focus.
  const button = (text: string, target: number): VNode => (
    <button type="button" aria-disabled={target === page} onClick={() => address.change({ page: String(target) })}>
      {text}
    </button>
  );
  return (
    <nav class="pager" aria-label="Pages">
      <span class="quiet">
        {number((page - 1) * pageSize + 1)}–{number(Math.min(page * pageSize, total))} of {number(total)}
      </span>
      {button('First', 1)}
      {button('Previous', Math.max(page - 1, 1))}
      {button('Next', Math.min(page + 1, last))}
      {button('Last', last)}
    </nav>
  );
}
