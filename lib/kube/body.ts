/** Checks a client's request body, and opens it for editing whether it is JSON or protobuf. */
import { JsonNode } from '../codec/json.ts';
import { indexJson, JsonError, type JsonProblem } from '../codec/json-index.ts';
import { OPEN_ARRAY, OPEN_OBJECT, skipSpace } from '../codec/json-scan.ts';
import { openEnvelope, type ProtoMessage } from '../codec/protobuf.ts';
import { yamlToJson } from '../codec/yaml.ts';
import { badBody, tooLarge, unsupportedMediaType } from './errors.ts';
import type { ApiRequest } from './resource.ts';
import type { StatusError } from './status.ts';
import { jsonStruct, type Struct } from './struct.ts';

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

/**
 * A body may have one JSON value for this many bytes of its size limit. A value takes far more memory than its text, so
 * a million empty ones would exhaust a small heap. Real manifests are less dense.
 */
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
  const json = checkedJson(bytes, type === mediaTypes.yaml || type === mediaTypes.apply, limits);
  const isNull = json.length < 16 && json.toString().trim() === 'null';
  const body = isNull ? Buffer.from(meaningOfNull(request, type)) : json;
  if (body[skipSpace(body, 0)] !== (type === mediaTypes.jsonPatch ? OPEN_ARRAY : OPEN_OBJECT)) {
    throw badBody(type === mediaTypes.jsonPatch ? 'a JSON patch must be an array' : 'it must be an object');
  }
  const contentType = type === mediaTypes.yaml ? mediaTypes.json : type;
  return { ...request, body, headers: { ...request.headers, 'content-type': contentType } };
}

/** An API server reads null as empty in a delete's options and in two kinds of patch. */
function meaningOfNull({ method }: ApiRequest, type: string): string {
  if (type === mediaTypes.jsonPatch) return '[]';
  return method === 'DELETE' || type === mediaTypes.strategicPatch ? '{}' : 'null';
}

/** The body as valid JSON. Clients nearly always send JSON as their YAML, so it is converted only if it is not. */
export function checkedJson(bytes: Buffer, mayBeYaml: boolean, limits: BodyLimits): Buffer {
  const maxValues = Math.max(Math.floor(limits.maxBodyBytes / bytesPerValue), 10_000);
  try {
    indexJson(bytes, { maxDepth: limits.maxDepth, maxValues });
    return bytes;
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    if (mayBeYaml && !isJson(bytes)) return checkedJson(yamlToJson(bytes, limits.maxBodyBytes), false, limits);
    throw refusalOf(error.problem, bytes);
  }
}

/** The indexer stops at the first problem, so it cannot tell JSON with a duplicate key from YAML that begins like it. */
function isJson(bytes: Buffer): boolean {
  try {
    JSON.parse(bytes.toString());
    return true;
  } catch {
    return false;
  }
}

function refusalOf(problem: JsonProblem, bytes: Buffer): StatusError {
  if (problem.type === 'syntax') {
    const { offset } = problem;
    const found = offset < bytes.length ? JSON.stringify(bytes.toString('utf8', offset, offset + 20)) : 'end';
    return badBody(`it is not JSON (unexpected ${found} at byte ${offset})`);
  }
  if (problem.type === 'duplicateKey')
    return badBody(`the key ${JSON.stringify(problem.key.slice(0, 100))} is given twice`);
  return problem.type === 'tooDeep'
    ? tooLarge("The body's nesting", problem.limit, 'maxDepth')
    : tooLarge('The number of values in the body', problem.limit, 'maxBodyBytes');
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
