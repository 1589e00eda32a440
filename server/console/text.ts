/** Names and texts as the console shows them. */
import { formatEndpoint } from '../../workspaces/virtual/address.ts';
import { type Endpoint, traitsOf } from '../../workspaces/virtual/definitions.ts';
import type { Place } from './data/shapes.ts';

/** The result is a copy: a mere slice would keep the whole of a long text in memory. */
export const cut = (text: string, length: number): string =>
  Buffer.from(text.length > length ? `${text.slice(0, length)}…` : text).toString();

/** The first few, and how many more there are. */
export const firstOf = (texts: readonly string[], count: number): string[] =>
  texts.length > count ? [...texts.slice(0, count), `and ${texts.length - count} more`] : [...texts];

export const displayName = ({ id, path }: { id: string; path?: string }): string => path ?? id;

const serviceTitles: Readonly<Record<string, string>> = {
  apiexport: 'Export',
  initializing: 'Initializer',
  terminating: 'Terminator',
  subtree: 'Subtree',
};

export function placeOf(endpoint: Endpoint): Place {
  if (endpoint.type === 'root') return { path: '/', title: 'Root', isExport: false };
  return {
    path: formatEndpoint(endpoint),
    title: `${serviceTitles[endpoint.type] ?? endpoint.type} ${endpoint.name || endpoint.workspace}${endpoint.slice ? `, slice ${endpoint.slice}` : ''}`,
    isExport: traitsOf(endpoint).exportsKinds,
  };
}
