/** What the gateway sends to the console's script, which imports this file too. Times are milliseconds since the epoch. */

export const consolePath = '/console';
export const dataPath = `${consolePath}/data`;
export const doctorPath = `${consolePath}/doctor`;

/** One answer at `dataPath`: what every tab shows, and then one tab's content or the reason that there is none. */
export interface Update<Name extends TabName = TabName> {
  summary: Summary;
  content?: Tabs[Name];
  problem?: string;
}

export interface Tabs {
  overview: OverviewTab;
  refusals: RefusalsTab;
  members: MembersTab;
  watches: WatchesTab;
  exports: ExportsTab;
  export: ExportTab;
}

export type TabName = keyof Tabs;

export interface Paged<Row> {
  rows: Row[];
  /** The rows on all pages. */
  total: number;
  /** Counted from 1. */
  page: number;
  pageSize: number;
}

/** A virtual workspace. */
export interface Place {
  path: string;
  title: string;
  isExport: boolean;
}

export interface Summary {
  now: number;
  caller: string;
  /** What the caller is confined to, in words. Missing for an operator, who sees everybody's traffic. */
  confinement?: string[];
  workers: number;
  members: number;
  unhealthyMembers: number;
  /** Why the members are not known. */
  membersProblem?: string;
  watches: number;
  /** In the last `recentMinutes`. */
  refusalGroups: number;
}

export const recentMinutes = 5;

export interface OverviewTab {
  traffic: Traffic;
  refusals: RefusalGroup[];
  unhealthy: MemberRow[];
}

/** Each list has a count for each second from `firstSecond` on. */
export interface Traffic {
  firstSecond: number;
  callers: { name: string; requests: number[]; events: number[] }[];
  /** Those of all callers together. */
  refused: number[];
}

export const refusalFilters = ['caller', 'verb', 'resource', 'workspace', 'code'] as const;
export type RefusalFilter = (typeof refusalFilters)[number];

/** Refusals that differ only in the object that they were for. Beside `count` and `firstAt`, all is of the latest. */
export interface RefusalGroup extends Record<RefusalFilter, string> {
  id: number;
  type: 'request' | 'review';
  place?: Place;
  /** A name, or `namespace/name`. */
  object: string;
  reason: string;
  fix: string;
  requestId: string;
  count: number;
  firstAt: number;
  lastAt: number;
}

export interface RefusalsTab extends Paged<RefusalGroup> {
  choices: Record<RefusalFilter, string[]>;
}

export interface MemberHealth {
  state: 'ready' | 'unknown' | 'failing';
  reason: string;
  cause?: string;
  since?: number;
  /** The resources of which the watch cache holds a failing member's objects. Missing if the caller may not know. */
  lastKnown?: { resources: string[]; servedAt?: number };
}

export interface MemberRow {
  id: string;
  name: string;
  shard?: string;
  labels: string[];
  health: MemberHealth;
}

export interface MembersTab extends Paged<MemberRow> {
  places: (Place & { home: string; members: number; unhealthy: number })[];
  place: Place & { home: string };
  unsynced: Unsynced;
}

/** Servers that have never listed their members. Only an operator gets their names. */
export interface Unsynced {
  count: number;
  names: string[];
}

export interface WatchRow {
  id: string;
  caller: string;
  place: Place;
  resource: string;
  namespace?: string;
  openedAt: number;
  members: { count: number; names: string[] };
  /** Missing for a log or a tunnel, and while a watch opens. */
  progress?: { events: number; bytes: number; lagMs: number; shared: 'yes' | 'partly' | 'no' };
}

export interface ShardRow {
  place: Place;
  shard: string;
  watches: number;
  members: WatchRow['members'];
}

export interface WatchesTab extends Paged<WatchRow> {
  traffic: Traffic;
  shards: ShardRow[];
}

export interface ExportRow {
  path: string;
  name: string;
  home: string;
  resources: string[];
  claims: string[];
  /** Known only while a client uses the export. */
  tenants?: number;
}

export interface ExportsTab extends Paged<ExportRow> {
  /** Why the list may be incomplete. */
  notes: string[];
}

/** What one tenant grants of one resource that the export offers or claims. */
export interface ResourceGrant {
  resource: string;
  extent: 'full' | 'part' | 'none';
  /** Each with the objects that it is limited to, in words. */
  rules: { verbs: string[]; limits: string[] }[];
  /** Why the extent is not full. */
  why?: string;
  /** Verbs in the binding that no request has. */
  unknownVerbs: string[];
}

export interface TenantRow extends MemberRow {
  bindings: string[];
  isBound: boolean;
  grants: ResourceGrant[];
}

export interface ExportTab extends Paged<TenantRow> {
  export: ExportRow;
  unsynced: Unsynced;
}

export interface Finding {
  code: string;
  workspace: string;
  object: string;
  cause: string;
  fix: string;
  snippet?: string;
}

/** The answer at `doctorPath`. */
export interface Diagnosis {
  at: number;
  findings: Finding[];
  /** How many more there were than are sent. */
  omitted: number;
  /** The caller is confined, and gets the text of only the findings about its tenants' bindings. */
  isNarrowed: boolean;
}
