/** A small operator's manifest, in parts that tests combine. */
import { parseDocuments } from '../../../cli/publish/documents.ts';
import { printObjects } from '../../../cli/publish/print.ts';
import { publish } from '../../../cli/publish/publish.ts';
import type { PublishSettings } from '../../../cli/publish/settings.ts';
import type { PolicyRule } from '../../../cli/publish/shapes.ts';
import type { KubeObject } from '../../support/objects.ts';

export const GROUP = 'garden.example.com';
export const RBAC = 'rbac.authorization.k8s.io';
export const READ = ['get', 'list', 'watch'];
export const ACCOUNT = { kind: 'ServiceAccount', namespace: 'garden', name: 'gardener' };
export const SERVICE = { namespace: 'garden', name: 'hooks' };
export const KCP = { backend: 'kcp', workspace: 'root:providers', homeRunsPods: false } as const;

export const rule = (group: string, resources: string, verbs: string[], resourceNames?: string[]): PolicyRule => ({
  apiGroups: [group],
  resources: resources.split(' '),
  ...(resourceNames && { resourceNames }),
  verbs,
});

export const version = (name: string, storage = true, fields: object = { height: { type: 'integer' } }) => ({
  name,
  served: true,
  storage,
  subresources: { status: {} },
  schema: { openAPIV3Schema: { type: 'object', properties: { spec: { type: 'object', properties: fields } } } },
});

export function crd(kind: string, spec: object = {}, annotations?: object) {
  const plural = `${kind.toLowerCase()}s`;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}`, annotations },
    spec: { group: GROUP, names: { kind, plural }, scope: 'Namespaced', versions: [version('v1')], ...spec },
  };
}

export const clusterRole = (name: string, rules: PolicyRule[], labels?: object) => ({
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRole',
  metadata: { name, labels },
  rules,
});

export const boundTo = (role: string, subject: object = ACCOUNT) => ({
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRoleBinding',
  metadata: { name: `${role}-binding` },
  roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
  subjects: [subject],
});

/** A Role of the operator's account, and its binding. */
export const role = (rules: PolicyRule[], namespace = 'garden') => [
  { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata: { name: 'own', namespace }, rules },
  {
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata: { name: 'own', namespace },
    roleRef: { apiGroup: RBAC, kind: 'Role', name: 'own' },
    subjects: [ACCOUNT],
  },
];

export const service = (name = SERVICE.name, spec: object = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name, namespace: 'garden' },
  spec: { selector: { app: 'gardener' }, ports: [{ name: 'https', port: 443 }], ...spec },
});

export const CONTAINER = { name: 'main', image: 'example.com/gardener:1', args: ['--water'] };

export const deployment = (pod: object = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'gardener', namespace: 'garden' },
  spec: {
    selector: { matchLabels: { app: 'gardener' } },
    template: {
      metadata: { labels: { app: 'gardener' } },
      spec: { serviceAccountName: 'gardener', containers: [CONTAINER], ...pod },
    },
  },
});

export const hookJob = (name: string, hook: string, image = 'example.com/setup:1') => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, namespace: 'garden', annotations: { 'helm.sh/hook': hook } },
  spec: {
    template: { spec: { serviceAccountName: name, restartPolicy: 'Never', containers: [{ name: 'main', image }] } },
  },
});

export const webhook = (caBundle?: string) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: 'gardener' },
  webhooks: [
    {
      name: `check.${GROUP}`,
      clientConfig: { service: { ...SERVICE, path: '/validate' }, caBundle },
      rules: [{ apiGroups: [GROUP], resources: ['plants'], apiVersions: ['*'], operations: ['DELETE'] }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      failurePolicy: 'Ignore',
    },
  ],
});

export const CONVERTED = {
  versions: [version('v1', false), version('v2')],
  conversion: {
    strategy: 'Webhook',
    webhook: { conversionReviewVersions: ['v1'], clientConfig: { service: { ...SERVICE, path: '/convert' } } },
  },
};

/** A Deployment whose account may use Plants and has these rules too. */
export const operator = (...rules: PolicyRule[]) => [
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'gardener', namespace: 'garden' } },
  deployment(),
  clusterRole('gardener', [rule(GROUP, 'plants', READ), ...rules]),
  boundTo('gardener'),
];

export const documentsOf = (text: string) => parseDocuments([{ path: 'in.yaml', text }]);

const defaults: PublishSettings = {
  name: 'garden',
  workspace: 'home',
  backend: 'fleet',
  homeRunsPods: true,
  exportClusterScoped: [],
  gateway: {
    url: 'https://gateway.example:8443',
    ca: 'the CA',
    account: { kind: 'ServiceAccount', namespace: 'wildgate', name: 'wildgate' },
  },
  mayBind: [],
  allowLoss: false,
};

/** Publishes the objects, and reads the printed text back. */
export function published(objects: object[], settings: Partial<PublishSettings> = {}, previous?: string) {
  const result = publish(
    documentsOf(printObjects(objects)),
    { ...defaults, ...settings },
    previous === undefined ? undefined : documentsOf(previous),
  );
  const readBack = (printed: string) => documentsOf(printed).map(({ object }) => object as KubeObject);
  const text = printObjects(result.home);
  const home = readBack(text);
  const find = (kind: string, name?: string, namespace?: string) =>
    home.find(
      (each) => each.kind === kind && (!name || (each.metadata.name === name && each.metadata.namespace === namespace)),
    );
  return { ...result, text, home, workloads: readBack(printObjects(result.workloads)), find };
}
