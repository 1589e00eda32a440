/** Objects of about 2 KB as a server gives them, with the managedFields that it adds. */
import type { Manifest } from '../../cli/playground/admin-client.ts';

export interface Specimen {
  /** What figures call several of them. */
  plural: string;
  path(namespace: string): string;
  make(index: number): object;
}

const group = 'bench.wildgate.dev';

export const objectName = (index: number): string => `checkout-${String(index).padStart(5, '0')}`;

const metadata = (index: number): object => ({
  name: objectName(index),
  labels: {
    'app.kubernetes.io/name': 'checkout',
    'app.kubernetes.io/instance': objectName(index),
    'app.kubernetes.io/managed-by': 'shop-operator',
  },
  annotations: { 'example.com/description': `Settings of checkout service ${index}, kept by the shop's operator.` },
});

const settings = (lines: number): string =>
  Array.from({ length: lines }, (_, line) => `feature.${line}.endpoint = "https://shop.example.com/v1/${line}"\n`).join(
    '',
  );

export const configMaps: Specimen = {
  plural: 'ConfigMaps',
  path: (namespace) => `/api/v1/namespaces/${namespace}/configmaps`,
  make: (index) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: metadata(index),
    data: { LOG_LEVEL: 'info', REGION: 'eu-west-1', WORKERS: '8', 'settings.toml': settings(19) },
  }),
};

export const customObjects: Specimen = {
  plural: 'custom objects',
  path: (namespace) => `/apis/${group}/v1/namespaces/${namespace}/shops`,
  make: (index) => ({
    apiVersion: `${group}/v1`,
    kind: 'Shop',
    metadata: metadata(index),
    spec: {
      replicas: 3,
      image: 'registry.example.com/shop/checkout:1.42.0',
      credentials: { name: 'checkout', namespace: 'default' },
      resources: { requests: { cpu: '250m', memory: '256Mi' }, limits: { memory: '512Mi' } },
      ports: ['http', 'grpc', 'metrics'].map((name, port) => ({ name, port: 8080 + port, protocol: 'TCP' })),
      env: Array.from({ length: 6 }, (_, entry) => ({ name: `FEATURE_${entry}`, value: 'enabled' })),
      settings: settings(4),
    },
  }),
};

const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };

export const customDefinition: Manifest & { spec: object } = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `shops.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'Shop', plural: 'shops' },
    versions: [{ name: 'v1', served: true, storage: true, schema }],
  },
};
