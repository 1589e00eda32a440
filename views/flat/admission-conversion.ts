/** Translates a conversion review for the operator's webhook, and the converted objects back for the API server. */
import { forEachPaced } from '../../lib/async/paced.ts';
import { JsonNode, type ReadonlyJson } from '../../lib/codec/json.ts';
import type { ConversionReview } from '../../lib/kube/admission.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { restoreObject, type ReviewContext, showObject, textContextOf } from './admission-object.ts';
import { withoutFlatNames } from './admission-text.ts';
import { namesAnotherWorkspace } from './errors.ts';

export async function showConversion(
  { apiVersion, request, objects }: ConversionReview,
  context: ReviewContext,
  signal: AbortSignal,
): Promise<JsonNode> {
  const shown = JsonNode.of({ apiVersion, kind: 'ConversionReview', request });
  const list = shown.ensure('request').set('objects', []);
  await forEachPaced(objects, (object) => list.push(showObject(object, context)), signal);
  return shown;
}

/** The webhook's answer to `showConversion`, in the workspace's own names. Throws if its objects cannot be restored. */
export async function restoreConversion(
  answer: ReadonlyJson,
  { objects }: ConversionReview,
  context: ReviewContext,
  signal: AbortSignal,
): Promise<JsonNode> {
  const restored = answer.copy();
  restored.remove('request');
  const response = restored.ensure('response');
  const result = response.get('result');
  if (context.isFlat) result?.replace(withoutFlatNames(result, textContextOf([...objects], context)).value);
  if (result?.get('status')?.text() !== 'Success') {
    response.remove('convertedObjects');
    return restored;
  }
  const converted = response.get('convertedObjects')?.items() ?? [];
  if (converted.length !== objects.length)
    throw new Error(`it returned ${converted.length} objects for ${objects.length}`);
  try {
    await forEachPaced(
      objects,
      (original, index) => converted[index]?.replace(restoreObject(converted[index], original, context)),
      signal,
    );
  } catch (error) {
    // The flat view's own message quotes the name, which would tell this tenant of another.
    throw hasCode(error, 422) ? namesAnotherWorkspace(context.workspace) : error;
  }
  return restored;
}
