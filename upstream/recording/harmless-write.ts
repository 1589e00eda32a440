/** Answers a write that the capture lacks, if a real server would have refused it or it would have changed nothing. */
import { JsonNode } from '../../lib/codec/json.ts';
import { applyPatch, PatchError } from '../../lib/codec/json-patch.ts';
import { alreadyExists, notFound } from '../../lib/kube/errors.ts';
import { mediaTypes } from '../../lib/kube/body.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { StatusError } from '../../lib/kube/status.ts';
import { contentOf, differingNames, formatValue } from './body-fields.ts';
import { at, isRecord, jsonResponse, type RecordedRequest, type RecordedResponse, textAt } from './capture.ts';
import { asVersion } from './collection-history.ts';
import type { ReplayEntry } from './entry.ts';
import { isTerminating, type ObjectHistory, type ObjectState } from './object-history.ts';
import type { Signature } from './signature.ts';

/** Where one object stands in a replay. */
export interface ObjectProgress {
  /** The newest state that the replay has shown. */
  shown: ObjectState | undefined;
  /** The newest state before the next required write. A real server could be there while its event is under way. */
  latest: ObjectState | undefined;
  /** The required writes to it that the replay has made. */
  made: ReplayEntry[];
  history: ObjectHistory;
}

/** Typed clients send these for fields that an object lacks. */
const zeroValues = ['""', '0', 'false', '{}', '[]'];
const maxCopiedBytes = 3 * 1024 * 1024;

/** The resource version that a write names as its precondition, or 0. */
export const preconditionOf = ({ body }: Signature): bigint =>
  asVersion(textAt(body, 'metadata', 'resourceVersion') ?? textAt(body, 'preconditions', 'resourceVersion'));

export function answerHarmlessWrite(
  { headers }: RecordedRequest,
  signature: Signature,
  progress: ObjectProgress,
): RecordedResponse | undefined {
  const { shown, latest, made } = progress;
  const { target, object, body } = signature;
  if (!target || !object || !shown) return undefined;
  const refuse = ({ code, status }: StatusError): RecordedResponse => jsonResponse(code, status);
  if (target.verb === 'create')
    return shown.deleted || target.subresource ? undefined : refuse(alreadyExists(target, object.name));
  // An apply makes a missing object anew.
  if (shown.deleted)
    return headers['content-type']?.startsWith(mediaTypes.apply) ? undefined : refuse(notFound(target, object.name));

  const precondition = preconditionOf(signature);
  if (precondition > 0n && latest && precondition < latest.version) {
    if (isNewUpdate(signature, progress)) return undefined;
    // Some clients look for an API server's own words.
    const message =
      `Operation cannot be fulfilled on ${resourceName(target)} "${object.name}": the object has been modified; ` +
      'please apply your changes to the latest version and try again';
    const details = { name: object.name, group: target.group, kind: target.resource };
    return refuse(new StatusError(409, message, { details }));
  }
  if (made.length === 0 || shown.object === undefined) return undefined;
  try {
    return changesNothing(target.verb, body, shown) ? jsonResponse(200, shown.object) : undefined;
  } catch (error) {
    if (!(error instanceof PatchError)) throw error;
    // A JSON patch states its preconditions as tests.
    const hasTest = Array.isArray(body) && body.some((operation) => at(operation, 'op') === 'test');
    return hasTest ? refuse(new StatusError(422, `The patch does not apply: ${error.message}.`)) : undefined;
  }
}

/**
 * Whether an update is out of date only through someone else's change, and sets a field that no recorded write sets.
 * A moment earlier it would have succeeded, so a conflict must not hide it.
 */
function isNewUpdate(signature: Signature, { history, made }: ObjectProgress): boolean {
  const precondition = preconditionOf(signature);
  const base = history.states.findLast(({ version }) => version === precondition)?.object;
  // Only a body in JSON has a kind, and can be compared with the object.
  if (signature.target?.verb !== 'update' || !at(signature.body, 'kind') || base === undefined) return false;
  if (made.some((write) => (history.after(write)?.version ?? 0n) > precondition)) return false;
  const changes = (from: unknown, to: unknown): string[] => differingNames(contentOf(from), contentOf(to));
  const recorded = new Set(
    history.writes.flatMap((write) => changes(history.before(write)?.object, write.signature.body)),
  );
  const sent = contentOf(signature.body);
  return changes(base, signature.body).some(
    (name) => !recorded.has(name) && !zeroValues.includes(sent.get(name) ?? '""'),
  );
}

function changesNothing(verb: string, body: unknown, state: ObjectState): boolean {
  const equals = (object: unknown): boolean => differingNames(contentOf(object), contentOf(state.object)).length === 0;
  if (verb === 'delete') return isTerminating(state);
  if (verb === 'update') return equals(body);
  // An apply also removes the fields that it no longer names.
  if (!Array.isArray(body)) return !at(body, 'kind') && isMergedInto(state.object, withoutVersion(body));
  return equals(applyPatch(JsonNode.of(state.object), JsonNode.of(body), maxCopiedBytes).value());
}

const withoutVersion = (patch: unknown): unknown =>
  isRecord(patch) && isRecord(patch.metadata)
    ? { ...patch, metadata: { ...patch.metadata, resourceVersion: undefined } }
    : patch;

function isMergedInto(current: unknown, patch: unknown): boolean {
  if (patch === undefined) return true;
  if (!isRecord(patch)) return formatValue(current ?? null) === formatValue(patch);
  return Object.entries(patch).every(([key, value]) => isMergedInto(at(current, key), value));
}
