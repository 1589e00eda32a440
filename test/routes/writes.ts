/** One change to a ConfigMap, in every way that a client can send it. */
import { stringify } from 'yaml';
import { mediaTypes } from '../../lib/kube/body.ts';
import type { Client } from '../support/client.ts';
import { toProtobuf } from '../views/flat/protobuf-schema.ts';
import { CONFIG_MAPS, configMap } from './stage.ts';

export interface Change {
  name: string;
  metadata?: Record<string, unknown>;
  /** Becomes `data.value`. */
  value: string;
  headers?: Record<string, string>;
}

type Encoder = (object: ReturnType<typeof configMap>) => unknown;

const asProtobuf: Encoder = ({ metadata, data }) => {
  const { ownerReferences, ...rest } = metadata as { ownerReferences?: object[] };
  return toProtobuf('ConfigMap', { metadata: { ...rest, ownerReferences: ownerReferences ?? [] }, data });
};

const asJsonPatch: Encoder = ({ metadata: { name: _name, ...metadata }, data }) => [
  ...Object.entries(metadata).map(([key, value]) => ({
    op: key === 'uid' ? 'test' : 'add',
    path: `/metadata/${key}`,
    value,
  })),
  { op: 'add', path: '/data', value: data },
];

const write =
  (method: string, type: string, encode: Encoder = (object) => object, query = '') =>
  (client: Client, { name, metadata, value, headers }: Change) =>
    client.request(method, (method === 'POST' ? CONFIG_MAPS : `${CONFIG_MAPS}/${name}`) + query, {
      body: encode(configMap(name, metadata, { value })),
      headers: { 'content-type': type, ...headers },
    });

const asYaml: Encoder = (object) => stringify(object);
const apply = write('PATCH', mediaTypes.apply, asYaml, '?fieldManager=test&force=true');

export const creates = Object.entries({
  'a JSON create': write('POST', mediaTypes.json),
  'a YAML create': write('POST', mediaTypes.yaml, asYaml),
  'a protobuf create': write('POST', mediaTypes.protobuf, asProtobuf),
  'an apply that creates': apply,
});

export const changes = Object.entries({
  'a JSON update': write('PUT', mediaTypes.json),
  'a YAML update': write('PUT', mediaTypes.yaml, asYaml),
  'a protobuf update': write('PUT', mediaTypes.protobuf, asProtobuf),
  'a merge patch': write('PATCH', mediaTypes.mergePatch),
  'a strategic merge patch': write('PATCH', mediaTypes.strategicPatch),
  'a JSON patch': write('PATCH', mediaTypes.jsonPatch, asJsonPatch),
  'an apply': apply,
});
