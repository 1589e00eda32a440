/** The objects in which a cluster states facts about itself. A flat controller knows at most one cluster's. */
import type { ReadonlyJson } from '../../lib/codec/json.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';

/** What is known of a workspace, to tell its own facts from another's. */
export interface Truth {
  /** The namespace of the object. */
  namespace: string;
  /** Whether the text holds certificates, and none but those of the workspace's own CA. */
  isOwnCa(pem: string): Promise<boolean>;
  isHome: boolean;
}

export interface Fact {
  /** What the object states, for messages. */
  about: string;
  /** The paths of the fields that state it. */
  fields: readonly (readonly string[])[];
  /** Whether a field may change to `value`, where undefined is its absence. By default none may. */
  accepts?(change: { key: string; value?: string; wasEmpty: boolean }, truth: Truth): boolean | Promise<boolean>;
}

export const rootCaName = 'kube-root-ca.crt';
export const tokenSecretType = 'kubernetes.io/service-account-token';
export const tokenKeys = ['token', 'ca.crt', 'namespace'];

const decoded = (base64: string): string => Buffer.from(base64, 'base64').toString();
const wholeData = [['data'], ['binaryData']];

/** A Secret of `tokenSecretType`. An empty one asks its cluster for a token, and home's may be filled in by home's controller. */
export const accountToken: Fact = {
  about: "a service account's token",
  fields: tokenKeys.map((key) => ['data', key]),
  accepts({ key, value, wasEmpty }, truth) {
    if (!value) return true;
    if (key === 'namespace') return decoded(value) === truth.namespace;
    return key === 'ca.crt' ? truth.isOwnCa(decoded(value)) : truth.isHome && wasEmpty;
  },
};

const rootCa: Fact = {
  about: 'the root CA',
  fields: [['data', 'ca.crt']],
  accepts: ({ value = '' }, truth) => truth.isOwnCa(value),
};

/** Its other keys are signatures of this one. */
const clusterInfo: Fact = {
  about: 'the address and the CA',
  fields: [['data', 'kubeconfig']],
  accepts({ value = '' }, truth) {
    const authorities = Array.from(value.matchAll(/certificate-authority-data"?: *"?([\w+/=]+)/g), ([, ca = '']) => ca);
    return truth.isOwnCa(authorities.map(decoded).join('\n'));
  },
};

const apiAddress = (...fields: string[]): Fact => ({
  about: "the API server's address",
  fields: fields.map((field) => [field]),
});

/** By resource, namespace and name. `*` is any namespace. */
const facts: ReadonlyMap<string, Fact> = new Map([
  [`configmaps */${rootCaName}`, rootCa],
  ['configmaps */openshift-service-ca.crt', { about: 'the service CA', fields: wholeData }],
  ['configmaps kube-public/cluster-info', clusterInfo],
  [
    'configmaps kube-system/extension-apiserver-authentication',
    { about: 'the CAs that authenticate the clients', fields: wholeData },
  ],
  [
    'configmaps kube-system/kube-apiserver-legacy-service-account-token-tracking',
    { about: 'the start of token tracking', fields: wholeData },
  ],
  ['endpoints default/kubernetes', apiAddress('subsets')],
  ['endpointslices.discovery.k8s.io default/kubernetes', apiAddress('endpoints', 'ports')],
]);

/** The fact that the object of this stored name states, if any. */
export const factNamed = (resource: GroupResource, namespace: string, name: string): Fact | undefined =>
  facts.get(`${resourceName(resource)} ${namespace}/${name}`) ?? facts.get(`${resourceName(resource)} */${name}`);

/** Whether the write that turns `before` into `after` leaves the fact as it is, or makes it true. */
export async function keepsFact(
  fact: Fact,
  before: ReadonlyJson | undefined,
  after: ReadonlyJson,
  truth: Truth,
): Promise<boolean> {
  for (const path of fact.fields) {
    const [old, now] = [before, after].map((object) => path.reduce((parent, key) => parent?.get(key), object));
    if (JSON.stringify(old?.value()) === JSON.stringify(now?.value())) continue;
    const change = { key: path.at(-1) ?? '', value: now?.text(), wasEmpty: !old?.text() };
    if (!(await fact.accepts?.(change, truth))) return false;
  }
  return true;
}
