import { editBody, mediaTypes, openBody } from './body.ts';
import type { ApiRequest } from './resource.ts';
import { deleteOptions, metadata, objectMeta, type Struct } from './struct.ts';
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
  const demand = (holder: Struct, fields: typeof deleteOptions | typeof objectMeta): void => {
    for (const key of keys) {
      const value = preconditions[key];
      if (value && !holder.text(fields[key])) holder.setText(fields[key], value);
    }
  };
  if (request.verb === 'delete') {
    return editBody(
      withOptionsInBody(request),
      ({ object }) => object && demand(object.ensure(deleteOptions.preconditions), deleteOptions),
    );
  }
  return editBody(request, (body) => {
    if (body.format !== 'json-patch') return demand(body.object.ensure(metadata), objectMeta);
    // Added last, so that no earlier operation can undo them. The server compares both with what it has.
    for (const key of keys)
      if (preconditions[key]) body.node.push({ op: 'add', path: `/metadata/${key}`, value: preconditions[key] });
  });
}

/** The server reads a delete's options from its query only when it has no body, so they must move along. */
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
    gracePeriodSeconds: read('gracePeriodSeconds', Number),
    orphanDependents: read('orphanDependents', isTrue),
    preconditions: { uid: read('uid', String), resourceVersion: read('resourceVersion', String) },
  };
  return {
    ...request,
    body: Buffer.from(JSON.stringify(options)),
    headers: { ...request.headers, 'content-type': mediaTypes.json },
  };
}
