/** Reads the reviews that API servers send to webhooks. The sender may be a tenant, so nothing in them is taken on trust. */
import { z } from 'zod';
import { forEachPaced } from '../async/paced.ts';
import { JsonNode, type ReadonlyJson } from '../codec/json.ts';
import { badBody } from './errors.ts';
import { StatusError } from './status.ts';

const text = z.string();
const texts = z.array(text);
const kind = z.object({ group: text.default(''), version: text, kind: text });
const resource = z.object({ group: text.default(''), version: text, resource: text });

/** Unknown fields are dropped: Go reads keys in any case, so a `Namespace` would otherwise override `namespace`. */
const admissionFields = z.object({
  uid: text,
  kind,
  resource,
  subResource: text.optional(),
  requestKind: kind.optional(),
  requestResource: resource.optional(),
  requestSubResource: text.optional(),
  name: text.optional(),
  namespace: text.optional(),
  operation: z.enum(['CREATE', 'UPDATE', 'DELETE', 'CONNECT']),
  userInfo: z.object({
    username: text.optional(),
    uid: text.optional(),
    groups: texts.optional(),
    extra: z.record(text, texts.nullable()).optional(),
  }),
  dryRun: z.boolean().optional(),
  options: z.unknown().optional(),
});

export type AdmissionFields = z.infer<typeof admissionFields>;

export interface AdmissionReview {
  apiVersion: string;
  /** All of the request but its objects. */
  request: AdmissionFields;
  object?: ReadonlyJson;
  oldObject?: ReadonlyJson;
}

const conversionFields = z.object({ uid: text, desiredAPIVersion: text });

export interface ConversionReview {
  apiVersion: string;
  request: z.infer<typeof conversionFields>;
  objects: readonly ReadonlyJson[];
}

export function readAdmissionReview(body: ReadonlyJson): AdmissionReview {
  const apiVersion = versionOf(body, 'admission.k8s.io', 'AdmissionReview');
  const request = fieldsOf(body, admissionFields);
  const [object, oldObject] = ['object', 'oldObject'].map((key) => body.get('request')?.get(key));
  return {
    apiVersion,
    request,
    object: object?.isObject ? checked(object) : undefined,
    oldObject: oldObject?.isObject ? checked(oldObject) : undefined,
  };
}

/** An API server converts a whole list at once. At 500 bytes each, this many objects fill the default size limit. */
const maxConvertedObjects = 50_000;

export async function readConversionReview(body: ReadonlyJson, signal: AbortSignal): Promise<ConversionReview> {
  const apiVersion = versionOf(body, 'apiextensions.k8s.io', 'ConversionReview');
  const request = fieldsOf(body, conversionFields);
  const list = body.get('request')?.get('objects');
  if (list && list.itemCount() > maxConvertedObjects)
    throw new StatusError(
      413,
      `A conversion review may have at most ${maxConvertedObjects} objects. List them in pages.`,
    );
  const objects = list?.items() ?? [];
  await forEachPaced(objects, checked, signal);
  return { apiVersion, request, objects };
}

/** An AdmissionReview that holds the gateway's own answer. */
export const admissionAnswer = ({ apiVersion, request }: AdmissionReview, response: object): JsonNode =>
  JsonNode.of({ apiVersion, kind: 'AdmissionReview', response: { uid: request.uid, ...response } });

function versionOf(body: ReadonlyJson, group: string, expected: string): string {
  const apiVersion = body.get('apiVersion')?.text();
  if (body.get('kind')?.text() === expected && (apiVersion === `${group}/v1` || apiVersion === `${group}/v1beta1`))
    return apiVersion;
  throw badBody(`it must be a review of kind ${expected}, in ${group}/v1 or v1beta1`);
}

function fieldsOf<Shape extends z.ZodObject>(body: ReadonlyJson, shape: Shape): z.infer<Shape> {
  const request = body.get('request');
  const known = Object.keys(shape.shape).map((key) => [key, request?.get(key)?.value()]);
  const { data, error } = shape.safeParse(Object.fromEntries(known));
  if (error) throw badBody(`request.${String(error.issues[0]?.path[0])} is missing or malformed`);
  return data;
}

/** Refuses a second spelling of the keys that place an object, which a Go webhook would read in place of the first. */
function checked(object: ReadonlyJson): ReadonlyJson {
  const respells = (holder: ReadonlyJson | undefined, names: string[]): boolean =>
    holder?.entries().some(([key]) => names.some((name) => key !== name && key.toUpperCase() === name.toUpperCase())) ??
    false;
  if (!object.isObject) throw badBody('one of its objects is no JSON object');
  if (respells(object, ['metadata']) || respells(object.get('metadata'), ['name', 'namespace', 'annotations']))
    throw badBody("an object's metadata has a key in the wrong case");
  return object;
}
