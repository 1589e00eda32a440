/**
 * Writes under rules that depend on the object. The rules must hold before and after the write, with no race between
 * check and write.
 */
import type { JsonNode } from '../../lib/codec/json.ts';
import { contentTypeOf, editBody, mediaTypes, openBody } from '../../lib/kube/body.ts';
import { badBody, replacedMeanwhile } from '../../lib/kube/errors.ts';
import { metaText } from '../../lib/kube/item.ts';
import { preconditionsOf, withPreconditions } from '../../lib/kube/preconditions.ts';
import type { ApiRequest } from '../../lib/kube/resource.ts';
import { formatLabelSelector, matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import { hasCode, type StatusError } from '../../lib/kube/status.ts';
import { deleteOptions, type Field, metadata, objectMeta } from '../../lib/kube/struct.ts';
import type { Answer } from '../forward.ts';
import { type Grant, isWithinLimits, type Rule, rulesForRequest } from './grant.ts';

export interface Guard {
  /** The rules that allow the request by its URL. Not empty. */
  rules: readonly Rule[];
  /** The rules that allow creating the object, which an update or an apply does when it is missing. */
  createRules: readonly Rule[];
  refusal(): StatusError;
  /** Reads the object as it is now, with no regard to the rules. */
  stored(): Promise<JsonNode>;
  /** Sends with no regard to the rules. */
  send(request: ApiRequest): Promise<Answer>;
}

const isUnconditional = ({ selector, validate }: Rule): boolean => !selector && !validate;
const isApply = (request: ApiRequest): boolean => contentTypeOf(request) === mediaTypes.apply;
const mayCreate = (request: ApiRequest): boolean =>
  !request.subresource && (request.verb === 'update' || isApply(request));
const conflictTries = 5;

export function sendWrite(request: ApiRequest, guard: Guard): Promise<Answer> {
  const needsNoCheck =
    guard.rules.some(isUnconditional) && (!mayCreate(request) || guard.createRules.some(isUnconditional));
  if (needsNoCheck) return guard.send(request);
  if (request.verb === 'deletecollection') return guard.send(withSelector(request, guard.rules));
  if (request.verb !== 'create') return change(request, guard);
  return request.subresource ? createSubresource(request, guard) : create(request, guard.rules, guard);
}

/** The rules that allow a POST by the name in its body, since its URL has none. */
export function rulesForNewName(grant: Grant, request: ApiRequest): Rule[] {
  if (request.verb !== 'create' || request.name !== undefined) return [];
  if (!grant.some(({ createsByName }) => createsByName)) return [];
  const name = openBody(request)?.object?.child(metadata)?.text(objectMeta.name);
  return name ? rulesForRequest(grant, { ...request, name }).filter(({ createsByName }) => createsByName) : [];
}

function withSelector(request: ApiRequest, [rule]: readonly Rule[]): ApiRequest {
  const query = new URLSearchParams(request.query);
  const own = formatLabelSelector(requirementsOf(rule?.selector ?? {}));
  query.set('labelSelector', [own, query.get('labelSelector')?.trim()].filter(Boolean).join(','));
  return { ...request, query };
}

/**
 * Adds the labels that the grant's selector requires, so that a controller that is unaware of it can still see the
 * objects that it writes.
 */
function withLabels(request: ApiRequest, rules: readonly Rule[]): ApiRequest {
  if (request.subresource || rules.some(isUnconditional)) return request;
  return editBody(request, ({ object }) => {
    const meta = object?.ensure(metadata);
    const given = meta?.entries(objectMeta.labels) ?? {};
    for (const [key, value] of Object.entries(rules[0]?.selector?.matchLabels ?? {})) {
      if (!(key in given)) meta?.setEntry(objectMeta.labels, key, value);
    }
  });
}

async function create(given: ApiRequest, rules: readonly Rule[], guard: Guard): Promise<Answer> {
  const request = withLabels(given, rules);
  const labels = openBody(request)?.object?.child(metadata)?.entries(objectMeta.labels) ?? {};
  if (!rules.some(({ selector = {} }) => matchesLabels(requirementsOf(selector), labels))) throw guard.refusal();
  return guard.send(request);
}

const evictionOptions: Field = ['deleteOptions', 2];

/**
 * Sends an eviction, a token request or the like. The labels that count are those of the object that it is for, never
 * those in the body, and the request is pinned to that object's UID.
 */
async function createSubresource(request: ApiRequest, guard: Guard): Promise<Answer> {
  const parent = await guard.stored();
  if (!isWithinLimits(guard.rules, parent)) throw guard.refusal();
  const uid = metaText(parent, 'uid') ?? '';
  const pinned = editBody(request, ({ object }) => {
    const [holder, field] =
      request.subresource === 'eviction'
        ? [object?.ensure(evictionOptions).ensure(deleteOptions.preconditions), deleteOptions.uid]
        : [object?.ensure(metadata), objectMeta.uid];
    if ((holder?.text(field) || uid) !== uid) throw replacedMeanwhile(request, request.name ?? '');
    holder?.setText(field, uid);
  });
  return guard.send(pinned);
}

/**
 * Reads the object, tries the write as a dry run, and then sends it pinned to the version that was read.
 * A conflict with that pin means that nothing was written, so it starts over.
 */
async function change(given: ApiRequest, guard: Guard): Promise<Answer> {
  const request = given.verb === 'delete' ? given : withLabels(given, guard.rules);
  const clientVersion = preconditionsOf(request).resourceVersion;
  for (let tries = 1; ; tries++) {
    const before = await guard.stored().catch((error: unknown) => {
      if (hasCode(error, 404) && mayCreate(request) && (isApply(request) || guard.createRules.length > 0))
        return undefined;
      throw error;
    });
    const rules = before ? guard.rules.filter((rule) => isWithinLimits([rule], before)) : guard.createRules;
    if (rules.length === 0) throw guard.refusal();
    const resourceVersion = before && metaText(before, 'resourceVersion');
    if (before && clientVersion && clientVersion !== resourceVersion)
      throw replacedMeanwhile(request, request.name ?? '');
    try {
      if (!before) return await createInstead(request, guard);
      const pinned = withPreconditions(request, { resourceVersion });
      // Scaling changes no label, and its answer has none.
      const keepsLabels = request.subresource === 'scale' && rules.some((rule) => !rule.validate);
      if (request.verb !== 'delete' && !keepsLabels) validate(before, await dryRun(pinned, guard), rules, guard);
      return await guard.send(pinned);
    } catch (error) {
      if (!hasCode(error, 409) || clientVersion || error.status.details?.causes || tries === conflictTries) throw error;
    }
  }
}

function validate(before: JsonNode, after: JsonNode, rules: readonly Rule[], guard: Guard): void {
  const matching = rules.filter((rule) => isWithinLimits([rule], after));
  if (matching.length === 0) throw guard.refusal();
  if (matching.every((rule) => rule.validate)) matching[0]?.validate?.(before, after);
}

/**
 * A precondition that means "still missing": no object has this version, and an API server ignores it in an apply that
 * creates.
 */
const noVersion = '1';

/** Writes a missing object in a way that fails if it has appeared meanwhile. */
async function createInstead(request: ApiRequest, guard: Guard): Promise<Answer> {
  const object = await dryRun(request, guard);
  if (metaText(object, 'resourceVersion')) throw replacedMeanwhile(request, request.name ?? '');
  // A POST would record the field manager's operation as Update, and those fields conflict with its next apply. kcp's
  // endpoints record Update either way.
  if (isOwnedByApply(object)) {
    if (!isWithinLimits(guard.createRules, object)) throw guard.refusal();
    return guard.send(withPreconditions(request, { resourceVersion: noVersion }));
  }
  for (const key of ['uid', 'creationTimestamp', 'generation']) object.get('metadata')?.remove(key);
  const query = new URLSearchParams([...request.query].filter(([key]) => key !== 'force'));
  const headers = { ...request.headers, 'content-type': mediaTypes.json };
  return create(
    { ...request, method: 'POST', verb: 'create', name: undefined, query, headers, body: object.bytes() },
    guard.createRules,
    guard,
  );
}

function isOwnedByApply(object: JsonNode): boolean {
  const owners = object.get('metadata')?.get('managedFields')?.items() ?? [];
  return owners.some((owner) => owner.get('operation')?.text() === 'Apply');
}

async function dryRun(request: ApiRequest, guard: Guard): Promise<JsonNode> {
  const query = new URLSearchParams(request.query);
  query.set('dryRun', 'All');
  return objectOf(await guard.send({ ...request, query, headers: { ...request.headers, accept: mediaTypes.json } }));
}

export function objectOf({ item, stream }: Answer): JsonNode {
  stream?.resume();
  if (!item) throw badBody('the server did not answer it with an object');
  return item.object;
}
