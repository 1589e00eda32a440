/** Translates an admission review for the operator's webhook, and the webhook's answer back for the API server. */
import { JsonNode, type ReadonlyJson } from '../../lib/codec/json.ts';
import { applyPatch, patchBetween, PatchError } from '../../lib/codec/json-patch.ts';
import { admissionAnswer, type AdmissionFields, type AdmissionReview } from '../../lib/kube/admission.ts';
import { workspaceExtra } from '../../lib/kube/published.ts';
import { hasCode, StatusError } from '../../lib/kube/status.ts';
import { restoreObject, type ReviewContext, showObject, textContextOf } from './admission-object.ts';
import { withoutFlatNames } from './admission-text.ts';
import { type Codec, inOwnWorkspace, serviceAccountIn, translate } from './codecs.ts';
import { leavesGrant, namesAnotherWorkspace } from './errors.ts';

/** An API server's own limit on what a patch may copy. */
const maxCopiedBytes = 3 * 2 ** 20;

/** Whether the provider's grant covers an object, which is in the workspace's own names. */
export type Covers = (object: ReadonlyJson) => boolean;

export function showAdmission(review: AdmissionReview, context: ReviewContext): JsonNode {
  const { apiVersion, request } = review;
  const shown = JsonNode.of({ apiVersion, kind: 'AdmissionReview', request: showFields(request, context) });
  for (const key of ['object', 'oldObject'] as const) {
    const object = review[key];
    shown.ensure('request').set(key, object ? showObject(object, context, request.userInfo.username) : null);
  }
  return shown;
}

function showFields(request: AdmissionFields, { workspace, scope, shape, isFlat }: ReviewContext): AdmissionFields {
  const context = { direction: 'read', workspace, scope } as const;
  const show = (codec: Codec, value: string): string => (isFlat ? translate(codec, value, context, '') : value);
  const [names, accounts] = [inOwnWorkspace(context), serviceAccountIn(context)];
  const { name, namespace, userInfo } = request;
  return {
    ...request,
    name: name && (shape.kind.namespaced ? name : show(names, name)),
    namespace: namespace && show(names, namespace),
    userInfo: {
      ...userInfo,
      username: userInfo.username && show(accounts, userInfo.username),
      groups: userInfo.groups?.map((group) => show(accounts, group)),
      extra: { ...userInfo.extra, [workspaceExtra]: [workspace] },
    },
  };
}

/**
 * The webhook's answer to `showAdmission`, in the workspace's own names. Its uid and version stay as they are, for the
 * API server to check. A patch whose result `covers` refuses denies the write. Throws if its patch cannot be read.
 */
export function restoreAdmission(
  answer: ReadonlyJson,
  review: AdmissionReview,
  context: ReviewContext,
  covers: Covers,
): JsonNode {
  const restored = answer.copy();
  restored.remove('request');
  const response = restored.ensure('response');
  const originals = [review.object ?? [], review.oldObject ?? []].flat();
  for (const key of context.isFlat ? ['status', 'warnings', 'auditAnnotations'] : []) {
    const text = response.get(key);
    text?.replace(withoutFlatNames(text, textContextOf(originals, context)).value);
  }

  const encoded = response.get('patch')?.text();
  if (!encoded) return restored;
  const isAllowed = response.get('allowed')?.value() === true;
  try {
    const patch = isAllowed
      ? restorePatch(JsonNode.parse(Buffer.from(encoded, 'base64')), review, context, covers)
      : undefined;
    response.set('patch', (patch ?? JsonNode.of([])).bytes().toString('base64'));
    return restored;
  } catch (error) {
    return admissionAnswer(review, { allowed: false, status: refusalOf(error, context).status });
  }
}

/**
 * Applies the patch to what the webhook saw, and compares the result with the real object. So no operation depends on
 * a name, an annotation or a map that only the shown object has.
 */
function restorePatch(
  patch: ReadonlyJson,
  { request, object }: AdmissionReview,
  context: ReviewContext,
  covers: Covers,
): JsonNode {
  if (patch.isArray && patch.items().length === 0) return patch.copy();
  if (!object) throw new PatchError('this operation has no object');
  const changed = applyPatch(showObject(object, context, request.userInfo.username), patch, maxCopiedBytes);
  const restored = restoreObject(changed, object, context);
  if (!covers(restored)) throw leavesGrant();
  return patchBetween(object, restored);
}

/** An API server also refuses the write when a patch does not apply, whatever the webhook's failurePolicy. */
function refusalOf(error: unknown, { workspace }: ReviewContext): StatusError {
  if (error instanceof PatchError) return new StatusError(500, `its patch cannot be applied: ${error.message}`);
  if (hasCode(error, 403)) return error;
  // The flat view's own message quotes the name, which would tell this tenant of another.
  if (hasCode(error, 422)) return namesAnotherWorkspace(workspace);
  throw error;
}
