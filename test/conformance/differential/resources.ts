/** The resources that the generator uses. `@ns@` stands for a namespace, in the names of whichever route is asked. */
import type { Random } from './random.ts';

export interface Resource {
  apiVersion: string;
  kind: string;
  plural: string;
  isClusterScoped?: boolean;
  subresources: string[];
  /** Field selectors beyond those that every kind has. */
  fields?: string[];
  /** An object without its type and metadata. It is not always valid. */
  content(random: Random): object;
}

export const rootOf = ({ apiVersion }: Resource) => (apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`);

const text = (random: Random) => random.pick(['', 'one', 'two', 'é ☃ 𝄞', '<a&b>', 'quote " \\ \n', '\u2028', '007']);
const podSpec = (random: Random) => ({ containers: [{ name: 'main', image: random.pick(['a', 'a', 'b:1', '']) }] });

export const resources: Resource[] = [
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    plural: 'configmaps',
    subresources: [],
    content: (random) => ({ data: { [random.pick(['a', 'b', 'c.d', 'a', 'not valid'])]: text(random) } }),
  },
  {
    apiVersion: 'v1',
    kind: 'Secret',
    plural: 'secrets',
    subresources: [],
    fields: ['type=Opaque', 'type!=Opaque'],
    content: (random) => ({ stringData: { a: text(random) }, type: random.maybe(0.2, ['example.com/other']) }),
  },
  {
    apiVersion: 'v1',
    kind: 'Pod',
    plural: 'pods',
    subresources: ['status', 'log', 'eviction', 'ephemeralcontainers'],
    fields: ['status.phase=Pending', 'spec.nodeName=', 'spec.restartPolicy!=Always'],
    content: (random) => ({ spec: podSpec(random), status: { message: text(random) } }),
  },
  {
    apiVersion: 'v1',
    kind: 'Service',
    plural: 'services',
    subresources: ['status'],
    content: (random) => ({ spec: { clusterIP: 'None', ports: [{ port: random.pick([80, 443, 80, 70000]) }] } }),
  },
  {
    apiVersion: 'v1',
    kind: 'Node',
    plural: 'nodes',
    isClusterScoped: true,
    subresources: ['status'],
    fields: ['spec.unschedulable=true'],
    content: (random) => ({ spec: { unschedulable: random.chance(0.5) }, status: { capacity: { pods: '10' } } }),
  },
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    plural: 'deployments',
    subresources: ['status', 'scale'],
    content: (random) => ({
      spec: {
        replicas: random.pick([0, 1, 2, 3, -1]),
        selector: { matchLabels: { app: 'a' } },
        template: { metadata: { labels: { app: 'a' } }, spec: podSpec(random) },
      },
      status: { replicas: random.pick([0, 1]) },
    }),
  },
  {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    plural: 'rolebindings',
    subresources: [],
    content: (random) => ({
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: random.pick(['a', 'a', 'a', 'b']) },
      subjects: [{ kind: 'ServiceAccount', name: random.pick(['a', 'b']), namespace: '@ns@' }],
    }),
  },
  {
    apiVersion: 'example.wildgate.dev/v1',
    kind: 'Widget',
    plural: 'widgets',
    subresources: ['status'],
    content: (random) => ({
      spec: { size: random.pick([1, 1.5, '@int64@', null]), target: { namespace: '@ns@' }, list: [text(random)] },
      status: { note: text(random) },
    }),
  },
];
