/** The type of a kubeconfig that a program passes to `createGateway` as an object. */

/** Whatever else a kubeconfig holds, such as `apiVersion`, `namespace` or `extensions`, is allowed. */
type WithOtherKeys<T> = T | (T & Record<string, unknown>);
type List<T> = readonly WithOtherKeys<T>[] | null;

interface Cluster {
  server: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  'disable-compression'?: boolean;
}

interface Exec {
  apiVersion: string;
  command: string;
  args?: readonly string[] | null;
  env?: List<{ name: string; value: string }>;
  provideClusterInfo?: boolean;
}

interface User {
  token?: string;
  tokenFile?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  'client-key-data'?: string;
  as?: string;
  'as-groups'?: readonly string[];
  'as-uid'?: string;
  'as-user-extra'?: Readonly<Record<string, readonly string[]>>;
  username?: string;
  password?: string;
  exec?: WithOtherKeys<Exec>;
}

/** The parsed form of a kubeconfig file. Relative paths in it count from the working directory. */
export type KubeconfigObject = WithOtherKeys<{
  'current-context'?: string;
  clusters: List<{ name: string; cluster: WithOtherKeys<Cluster> }>;
  users?: List<{ name: string; user?: WithOtherKeys<User> }>;
  contexts: List<{ name: string; context: WithOtherKeys<{ cluster: string; user?: string }> }>;
}>;
