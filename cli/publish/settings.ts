/** What one run of `wildgate publish` was asked for, with defaults filled in. */

export interface Subject {
  kind: string;
  name: string;
  namespace?: string;
  apiGroup?: string;
}

/** `flat`: one operator for all tenants. `each`: a copy for each. */
export type Mode = 'flat' | 'each';

export interface PublishSettings {
  /** The APIExport's name. */
  name: string;
  /** Home, by id or path. */
  workspace: string;
  backend: 'fleet' | 'kcp';
  /** Missing unless it was asked for. `Manifest.mode` is the one that applies. */
  mode?: Mode;
  /** These four are for the mode `each`. */
  controllerImage?: string;
  when?: string;
  max?: number;
  shareSecrets?: boolean;
  /** Whether the Pods run in home. Otherwise the workloads are printed apart, for another cluster. */
  homeRunsPods: boolean;
  /** For objects that name none. */
  namespace?: string;
  exportClusterScoped: readonly string[];
  /** `url` has no path. Without `ca`, clients use the system's trust store. */
  gateway: { url: string; ca?: string; account: Subject };
  mayBind: readonly Subject[];
  /** Without a slash at its end. */
  webhookUrl?: string;
  webhookCa?: string;
  allowLoss: boolean;
}

/** Takes one paragraph for standard error. */
export type Note = (text: string) => void;

export const inWords = (items: Iterable<string>): string => new Intl.ListFormat('en').format(new Set(items));

export const sortedSet = (items: Iterable<string>): string[] => [...new Set(items)].sort();
