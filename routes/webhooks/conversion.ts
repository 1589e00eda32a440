/** Relays one conversion review. Its webhook is named like the CRD whose objects it converts. */
import { forEachPaced } from '../../lib/async/paced.ts';
import type { ReadonlyJson } from '../../lib/codec/json.ts';
import { readConversionReview } from '../../lib/kube/admission.ts';
import { badBody, forbidden } from '../../lib/kube/errors.ts';
import { metaText } from '../../lib/kube/item.ts';
import { kcpSender } from '../../lib/kube/relay-url.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { restoreConversion, showConversion } from '../../views/flat/admission-conversion.ts';
import { type Exchange, isOfKind, reviewContext, type Verdict } from './exchange.ts';

export async function relayConversion(exchange: Exchange, crdName: string): Promise<Verdict> {
  const { virtualWorkspace, sender = kcpSender, signal } = exchange;
  const review = await readConversionReview(exchange.body, signal);
  const kind = virtualWorkspace.baseline.exported.find((each) => resourceName(each) === crdName);
  if (!kind) throw forbidden('the export does not have the kind that this webhook converts');
  exchange.details.resource = crdName;
  // A binding's status lists the kind only once its CRD is served, so any member may have the export's kinds converted.
  if (sender !== kcpSender) await virtualWorkspace.member(sender, signal);
  const assertFits = (object: ReadonlyJson): void => {
    if (!isOfKind(object, kind) || (!kind.namespaced && metaText(object, 'namespace')))
      throw badBody(`one of its objects is no ${kind.kind}`);
  };
  await forEachPaced(review.objects, assertFits, signal);

  // kcp names no workspace, so its objects get a prefix that no member has. Any stranger can send such a review, and
  // must not learn from it which workspaces exist.
  const context = reviewContext(exchange, sender, { kind });
  if (sender === kcpSender) context.scope = { ...context.scope, isKnown: () => false };
  const answer = await exchange.call(sender, await showConversion(review, context, signal), (given) =>
    restoreConversion(given, review, context, signal),
  );
  const isConverted = answer.get('response')?.get('result')?.get('status')?.text() === 'Success';
  return { outcome: isConverted ? 'converted' : 'denied', answer };
}
