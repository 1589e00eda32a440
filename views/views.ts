import type { Address, ViewName } from '../workspaces/virtual/address.ts';
import { flatView } from './flat-view.ts';
import { memberView } from './member-view.ts';
import type { View } from './view.ts';
import { wildcardView } from './wildcard-view.ts';

const views: Record<ViewName['type'], View> = { member: memberView, wildcard: wildcardView, flat: flatView };

/** The wildcard is the view of a URL that names none. */
export const viewOf = ({ view }: Address): View => views[view?.type ?? 'wildcard'];
