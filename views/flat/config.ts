/** The config's `flat` key as plain types. Its schema, in config/flat.ts, describes each setting. */

export type Placement = 'home' | 'members' | 'both';

export interface DeclaredReference {
  path: string;
  type: 'namespace' | 'name' | 'namespace/name' | 'name.namespace';
  when?: { field: string; equals: string };
  resolve?: 'member' | 'home' | 'ignore';
  to?: string;
}

export interface FlatConfig {
  placement?: Readonly<Record<string, Placement>>;
  references?: Readonly<Record<string, readonly DeclaredReference[]>>;
  serviceNames?: boolean;
  namespaceLabels?: readonly string[];
  namespaceAnnotations?: readonly string[];
  aliases?: boolean;
  profiles?: readonly string[];
}
