/** The tab and its filters are in the URL's fragment, as in `#members?search=alpha`, so that a reload keeps them. */
import { useEffect, useState } from 'preact/hooks';
import type { TabName } from '../data/shapes.ts';

export const tabTitles: Readonly<Record<TabName, string>> = {
  overview: 'Overview',
  refusals: 'Refusals',
  members: 'Members',
  watches: 'Watches',
  exports: 'Exports',
  export: 'Export',
};

export type Parameters = Readonly<Record<string, string>>;

export interface Address {
  tab: TabName;
  parameters: Parameters;
  /** Changes some parameters, and goes back to the first page unless `page` is among them. */
  change: (changes: Parameters) => void;
}

export function linkTo(tab: TabName, parameters: Parameters = {}): string {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return query.size > 0 ? `#${tab}?${query}` : `#${tab}`;
}

export function useAddress(): Address {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [, name = '', query] = /^#(\w*)\??(.*)/.exec(hash) ?? [];
  const tab = Object.hasOwn(tabTitles, name) ? (name as TabName) : 'overview';
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return {
    tab,
    parameters,
    change(changes) {
      history.replaceState(null, '', linkTo(tab, { ...parameters, page: '', ...changes }));
      setHash(location.hash);
    },
  };
}
