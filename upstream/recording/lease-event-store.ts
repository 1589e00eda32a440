/** Serves Leases and Events from memory during a replay. */
import { mediaTypes } from '../../lib/kube/body.ts';
import { notFound } from '../../lib/kube/errors.ts';
import { type ApiRequest, apiVersionOf } from '../../lib/kube/resource.ts';
import { at, jsonResponse, parseJson, type RecordedRequest, type RecordedResponse, textAt } from './capture.ts';

/**
 * Stores Leases and Events as they are written. They cannot be compared with the recording, because they hold a
 * process's name and the time, and follow its timers. The store starts empty, so a controller wins its election at
 * once.
 */
export class LeaseEventStore {
  readonly #objects = new Map<string, object>();
  #version = 0;

  respond(request: RecordedRequest, resourceUrl: string, target: ApiRequest): RecordedResponse {
    const given = objectOf(request);
    const { verb, namespace, resource } = target;
    const generated = `${textAt(given, 'metadata', 'generateName') ?? ''}${this.#version}`;
    const name = target.name ?? (textAt(given, 'metadata', 'name') || generated);
    const path = target.name ? resourceUrl : `${resourceUrl}/${name}`;
    const known = this.#objects.get(path);

    if (verb === 'deletecollection') return jsonResponse(200, { kind: 'Status', apiVersion: 'v1', status: 'Success' });
    if (verb === 'get' || verb === 'delete') {
      if (verb === 'delete') this.#objects.delete(path);
      return known ? jsonResponse(200, known) : jsonResponse(404, notFound(target, name).status);
    }
    const written = { ...(verb === 'patch' && known), ...given };
    const object = {
      ...written,
      apiVersion: apiVersionOf(target),
      kind: resource === 'leases' ? 'Lease' : 'Event',
      metadata: { ...(at(written, 'metadata') as object), name, namespace, resourceVersion: String(++this.#version) },
    };
    this.#objects.set(path, object);
    return jsonResponse(verb === 'create' ? 201 : 200, object);
  }
}

/** The object in a request's body. From protobuf, only what leader election reads back: name, holder and duration. */
function objectOf({ url, headers, body }: RecordedRequest): object {
  const value = parseJson(body);
  if (!headers['content-type']?.startsWith(mediaTypes.protobuf)) return Array.isArray(value) ? {} : (value ?? {});
  const metadata = { name: textAt(value, 1, 0, 1, 0), generateName: textAt(value, 1, 0, 2, 0) };
  const spec = { holderIdentity: textAt(value, 2, 0, 1, 0), leaseDurationSeconds: at(value, 2, 0, 2, 0) };
  return url.includes('/apis/coordination.k8s.io/') ? { metadata, spec } : { metadata };
}
