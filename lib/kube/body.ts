import { badBody, unsupportedMediaType } from './errors.ts';
import { JsonNode } from '../codec/json.ts';
import { checkJson } from '../codec/json-check.ts';
import { openEnvelope, type ProtoMessage } from '../codec/protobuf.ts';
import type { ApiRequest } from './resource.ts';
import { jsonStruct, type Struct } from './struct.ts';
import { yamlToJson } from '../codec/yaml.ts';

export const mediaTypes = {
  json: 'application/json',
  yaml: 'application/yaml',
  protobuf: 'application/vnd.kubernetes.protobuf',
  jsonPatch: 'application/json-patch+json',
  mergePatch: 'application/merge-patch+json',
  strategicPatch: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
} as const;

/** A request's body, open for editing. `object` is whole, or partial in a patch. */
export type Body = { bytes(): Buffer } & (
  | { format: 'json'; object: Struct; node: JsonNode }
  | { format: 'protobuf'; object: ProtoMessage }
  | { format: 'json-patch'; object?: undefined; node: JsonNode }
);

export interface BodyLimits {
  maxBodyBytes: number;
  maxDepth: number;
}

/** Each value costs far more memory than its bytes: a million empty ones would exhaust a small heap. Manifests are less dense than this. */
const bytesPerValue = 16;

export const contentTypeOf = ({ headers }: Pick<ApiRequest, 'headers'>): string =>
  headers['content-type']?.split(';')[0]?.trim().toLowerCase() || mediaTypes.json;

/**
 * Attaches a client's body to its request, or refuses it. YAML becomes JSON here,
 * so that what the gateway checks is exactly what the API server reads.
 */
export function withCheckedBody(request: ApiRequest, bytes: Buffer, limits: BodyLimits): ApiRequest {
  const type = contentTypeOf(request);
  if (bytes.length === 0) return request;
  if (!Object.values<string>(mediaTypes).includes(type)) throw unsupportedMediaType(type);
  if (type === mediaTypes.protobuf) {
    openEnvelope(bytes);
    return { ...request, body: bytes };
  }
  const body = type === mediaTypes.yaml || type === mediaTypes.apply ? asJson(bytes, limits) : bytes;
  checkJson(body, limits.maxDepth, Math.max(Math.floor(limits.maxBodyBytes / bytesPerValue), 10_000));
  const node = JsonNode.parse(body);
  if (type === mediaTypes.jsonPatch ? !node.isArray : !node.isObject) {
    throw badBody(type === mediaTypes.jsonPatch ? 'a JSON patch must be an array' : 'it must be an object');
  }
  const contentType = type === mediaTypes.yaml ? mediaTypes.json : type;
  return { ...request, body, headers: { ...request.headers, 'content-type': contentType } };
}

/** Clients nearly always send JSON as their YAML, and that needs no conversion. */
function asJson(bytes: Buffer, { maxBodyBytes }: BodyLimits): Buffer {
  try {
    JSON.parse(bytes.toString());
    return bytes;
  } catch {
    return yamlToJson(bytes, maxBodyBytes);
  }
}

/** Opens a body that `withCheckedBody` let in. */
export function openBody(request: ApiRequest): Body | undefined {
  if (!Buffer.isBuffer(request.body)) return undefined;
  const type = contentTypeOf(request);
  if (type === mediaTypes.protobuf) return { format: 'protobuf', ...openEnvelope(request.body) };
  const node = JsonNode.parse(request.body);
  const bytes = (): Buffer => node.bytes();
  if (type === mediaTypes.jsonPatch) return { format: 'json-patch', node, bytes };
  return { format: 'json', node, object: jsonStruct(node), bytes };
}

/** The request with its body changed by `edit`. One without a body stays as it is. */
export function editBody(request: ApiRequest, edit: (body: Body) => void): ApiRequest {
  const body = openBody(request);
  if (!body) return request;
  edit(body);
  return { ...request, body: body.bytes() };
}
