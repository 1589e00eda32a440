/** What a benchmark and its scripted upstream agree on. */
import type { KeyPair } from '../../server/certificates.ts';
import type { FaultName } from './faults.ts';

/** Plain clusters that hold ConfigMaps, each on a port of its own. The first is home. */
export interface FleetScript {
  backend: 'fleet';
  members: number;
  /** In each member, of each kind. */
  objects: number;
  /** How many of `watchedKinds` have objects; only ConfigMaps by default. */
  kinds?: number;
  /** Each member's resource version advances every few seconds, as the Leases of a real cluster make it. */
  hasLeases?: boolean;
  /** Added to each object, which has about 2 KB without it. */
  paddingBytes?: number;
  /** How many namespaces a member's objects are dealt into; one by default. */
  namespaces?: number;
  /** How long each page of a list takes: in the last member, and in all others. */
  listMs?: { slowest: number; others: number };
  /** The last member serves one more kind, of which it has no objects. */
  hasRareKind?: boolean;
}

/** A front-proxy and its shards, with one export. Each member holds a Widget and a claimed ConfigMap. */
export interface KcpScript {
  backend: 'kcp';
  members: number;
}

/** A front-proxy and its shards, with a tree of workspaces under `subtreeHome`. Each holds a ConfigMap, and home counts as one. */
export interface SubtreeScript {
  backend: 'kcp-subtree';
  members: number;
}

export type Script = FleetScript | KcpScript | SubtreeScript;

export type Order =
  /** A fleet changes one object in each member in turn; all at once without `perSecond`. */
  | { to: 'change'; events: number; perSecond?: number }
  /** These members of a fleet change one object of each kind. */
  | { to: 'touch'; members: number[] }
  /** One member of a fleet answers with this fault from now on. */
  | { to: 'misbehave'; member: number; fault: FaultName }
  /** A kcp gains a member, whose number must be new. */
  | { to: 'join'; member: number }
  /** A kcp loses all members that have joined. */
  | { to: 'leave' };

/** All that the upstream's process is told at its start. */
export interface Setup {
  script: Script;
  tls: KeyPair;
  token: string;
}

/** What one port has seen since the start, orders aside. */
export interface Counts {
  requests: number;
  /** The most that were open at once. */
  connections: number;
  /** Those that are open now, in a fleet. */
  watches?: number;
}

export const ordersPath = '/orders';
export const countsPath = '/counts';
export const changedAtAnnotation = 'example.wildgate.dev/changed-at';

/** The machine's monotonic clock, which all processes share. */
export const nowMicros = (): number => Number(process.hrtime.bigint() / 1000n);

export const fleetId = (member: number): string => `member-${member}`;
export const namespaceName = (index: number): string => `team-${index}`;

/** Home's namespaces have no prefix. */
export const flatNamespace = (member: number, index: number): string =>
  member === 0 ? namespaceName(index) : `${fleetId(member)}--${namespaceName(index)}`;

export const shards = 3;
export const exportName = 'widgets';
export const widgetVersion = { group: 'example.wildgate.dev', version: 'v1' };
export const subtreeHome = 'root:org';
export const kcpHome = { id: '29lncyu42i131bth', path: 'root:provider' };

/** Ids are as long as kcp's and in no order, and end in the member's number. */
export function kcpMember(member: number): { id: string; path: string } {
  const scattered = (Math.imul(member + 1, 0x9e3779b1) >>> 0).toString(36).padEnd(9, 'k');
  return { id: scattered + String(member).padStart(7, '0'), path: `root:tenants:tenant-${member}` };
}

export const kcpMemberNumber = (id: string): number => Number(id.slice(-7));
