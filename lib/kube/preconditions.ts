/** Reads and adds the UID and resource version that a write requires of the stored object. */
import type { JsonNode } from '../codec/json.ts';
import { type Body, editBody, mediaTypes, openBody } from './body.ts';
import { badBody, badParameter } from './errors.ts';
import type { ApiRequest } from './resource.ts';
import { deleteOptions, type Field, metadata, objectMeta } from './struct.ts';
import { isTrue } from './url.ts';

export type Preconditions = Partial<Record<'uid' | 'resourceVersion', string>>;

const keys = ['uid', 'resourceVersion'] as const;

/** What the client's own body demands of the stored object. */
export function preconditionsOf(request: ApiRequest): Preconditions {
  const object = openBody(request)?.object;
  const [holder, fields] =
    request.verb === 'delete'
      ? [object?.child(deleteOptions.preconditions), deleteOptions]
      : [object?.child(metadata), objectMeta];
  return {
    uid: holder?.text(fields.uid) || undefined,
    resourceVersion: holder?.text(fields.resourceVersion) || undefined,
  };
}

/** Makes an update, a patch or a delete fail unless the stored object is this one. What the client demanded stays. */
export function withPreconditions(request: ApiRequest, preconditions: Preconditions): ApiRequest {
  const demand = (body: Body, holderField: Field, fields: typeof deleteOptions | typeof objectMeta): void => {
    if (body.format === 'json') assertHolder(body.node, holderField);
    const holder = body.object?.ensure(holderField);
    for (const key of keys) {
      const value = preconditions[key];
      if (value && !holder?.text(fields[key])) holder?.setText(fields[key], value);
    }
  };
  if (request.verb === 'delete')
    return editBody(withOptionsInBody(request), (body) => demand(body, deleteOptions.preconditions, deleteOptions));
  return editBody(request, (body) => {
    if (body.format !== 'json-patch') return demand(body, metadata, objectMeta);
    // Added last, so that no earlier operation can undo them. The server compares both with what it has.
    for (const key of keys)
      if (preconditions[key]) body.node.push({ op: 'add', path: `/metadata/${key}`, value: preconditions[key] });
  });
}

const isSet = (node: JsonNode | undefined): boolean => node !== undefined && node.bytes().toString() !== 'null';

/** Writing over a value of the wrong type would turn a request that the server refuses into one that it carries out. */
function assertHolder(object: JsonNode, [name]: Field): void {
  const holder = object.get(name);
  if (!holder?.isObject && isSet(holder)) throw badBody(`its ${name} must be an object`);
  for (const key of keys) {
    const value = holder?.get(key);
    if (isSet(value) && value?.text() === undefined) throw badBody(`its ${name}.${key} must be a string`);
  }
}

function gracePeriodOf(text: string): number {
  if (!/^[+-]?\d{1,15}$/.test(text)) throw badParameter('gracePeriodSeconds', text, 'it must be a whole number');
  return Number(text);
}

/** Moves a delete's options from its query into a body, since the server ignores the query once there is a body. */
function withOptionsInBody(request: ApiRequest): ApiRequest {
  if (request.body) return request;
  const { query } = request;
  const read = <T>(key: string, convert: (text: string) => T): T | undefined =>
    query.has(key) ? convert(query.get(key) ?? '') : undefined;
  const options = {
    apiVersion: 'v1',
    kind: 'DeleteOptions',
    dryRun: read('dryRun', () => query.getAll('dryRun')),
    propagationPolicy: read('propagationPolicy', String),
    gracePeriodSeconds: read('gracePeriodSeconds', gracePeriodOf),
    orphanDependents: read('orphanDependents', isTrue),
    ignoreStoreReadErrorWithClusterBreakingPotential: read('ignoreStoreReadErrorWithClusterBreakingPotential', isTrue),
    preconditions: { uid: read('uid', String), resourceVersion: read('resourceVersion', String) },
  };
  return {
    ...request,
    body: Buffer.from(JSON.stringify(options)),
    headers: { ...request.headers, 'content-type': mediaTypes.json },
  };
}
