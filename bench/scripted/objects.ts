/** Objects as API servers print them. They are filled into ready-made text, which costs far less than printing. */
import { changedAtAnnotation } from './script.ts';

/** Prints `object` with each `<field>` in it filled in. */
export function template<Field extends string>(object: object): (fields: Record<Field, string | number>) => string {
  const parts = JSON.stringify(object).split(/<(\w+)>/);
  return (fields) => parts.reduce((text, part, index) => text + (index % 2 ? fields[part as Field] : part));
}

export const uidOf = (owner: number, key: number): string =>
  `${owner.toString(16).padStart(8, '0')}-5c1e-4b7a-9d42-${key.toString(16).padStart(12, '0')}`;

export const created = '2025-09-01T08:30:00Z';

/** The `fieldsV1` that owns all of `value`. */
function fieldsOf(value: unknown): object {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return {};
  return { '.': {}, ...Object.fromEntries(Object.entries(value).map(([key, part]) => [`f:${key}`, fieldsOf(part)])) };
}

/** An entry of `managedFields`. */
export const managed = (manager: string, apiVersion: string, fields: object, subresource?: string): object => ({
  manager,
  operation: 'Update',
  apiVersion,
  time: created,
  fieldsType: 'FieldsV1',
  fieldsV1: { ...fieldsOf(fields), '.': undefined },
  subresource,
});

const labels = {
  'app.kubernetes.io/component': 'backend',
  'app.kubernetes.io/managed-by': 'Helm',
  'app.kubernetes.io/name': 'storefront',
  'app.kubernetes.io/version': '2.14.3',
};

export const settings = {
  DATABASE_URL: 'postgres://storefront@db.internal.example.com:5432/storefront?sslmode=verify-full',
  LOG_LEVEL: 'info',
  'features.json': JSON.stringify({ checkout: { wallets: true, retries: 3 }, search: { engine: 'v2', fuzzy: true } }),
  'routes.yaml': ['accounts', 'basket', 'catalogue', 'orders', 'payments', 'reviews', 'search', 'shipping']
    .map(
      (name) =>
        `- name: ${name}\n  prefix: "/api/${name}"\n  backend: http://${name}:8080\n  timeout: 15s\n  retries: 2\n`,
    )
    .join(''),
};

export type ObjectField = 'name' | 'namespace' | 'uid' | 'version' | 'changedAt';

/** `content` below the metadata that a deployed object has, about 2 KB in all with `settings`. */
export function deployed(apiVersion: string, content: object, marks?: Record<string, string>): object {
  const annotations = { [changedAtAnnotation]: '<changedAt>' };
  const metadata = {
    name: '<name>',
    namespace: '<namespace>',
    uid: '<uid>',
    resourceVersion: '<version>',
    creationTimestamp: created,
    labels,
    annotations: { ...annotations, ...marks },
    managedFields: [managed('helm', apiVersion, { ...content, metadata: { annotations, labels } })],
  };
  return { metadata, ...content };
}
