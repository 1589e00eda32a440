/** Relays one admission review. Nothing in it is trusted, except that its sender speaks for itself. */
import { fanOut } from '../../lib/async/fan-out.ts';
import { JsonNode, type ReadonlyJson } from '../../lib/codec/json.ts';
import { admissionAnswer, type AdmissionReview, readAdmissionReview } from '../../lib/kube/admission.ts';
import { badBody } from '../../lib/kube/errors.ts';
import { annotationOf, clusterAnnotation, metaText } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { kcpSender } from '../../lib/kube/relay-url.ts';
import { isAmong, resourceName, sameResource, type WorkspaceId } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { type Covers, restoreAdmission, showAdmission } from '../../views/flat/admission.ts';
import { namespaces } from '../../views/flat/built-in-kinds.ts';
import { lookUp } from '../../workspaces/discovery/served-kinds.ts';
import { type Grant, isWithinLimits } from '../../workspaces/grants/grant.ts';
import { type AdmissionType, rulesForAdmission } from '../../workspaces/webhooks/narrow.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import { type Exchange, isOfKind, reviewContext, type Verdict } from './exchange.ts';

/** The subresources whose review has another object than the resource's own, and the kinds of those objects. */
const otherSubresources = /^(binding|eviction|scale|token|exec|attach|portforward|proxy)$/;
const otherKinds = /^(Binding|Eviction|Scale|TokenRequest|\w+(Exec|Attach|PortForward|Proxy)Options)$/;

export async function relayAdmission(exchange: Exchange, type: AdmissionType): Promise<Verdict> {
  const review = readAdmissionReview(exchange.body);
  const { resource, subResource, operation, namespace, name, userInfo, dryRun } = review.request;
  const subresource = subResource || undefined;
  const described = { operation, resource: resourceName(resource), subresource, namespace, name, dryRun };
  Object.assign(exchange.details, described, { user: userInfo.username });

  const workspace = exchange.sender === kcpSender ? await workspaceOnKcp(exchange, review) : (exchange.sender ?? '');
  const { covers, reason } = await accessTo(exchange, review, workspace, type);
  if (!covers) return { outcome: 'skipped', reason, answer: admissionAnswer(review, { allowed: true }) };

  const kind = await kindOf(exchange, review);
  assertConsistent(review, kind);
  const context = reviewContext(exchange, workspace, { kind, subresource });
  const answer = await exchange.call(workspace, showAdmission(review, context), (given) =>
    restoreAdmission(given, review, context, covers),
  );
  return { outcome: answer.get('response')?.get('allowed')?.value() === true ? 'allowed' : 'denied', answer };
}

/**
 * In an update, the new object's annotation is whatever the tenant sent. kcp calls only for workspaces that are bound,
 * so one that is no member yet is a failure: to allow its write would skip the webhook.
 */
async function workspaceOnKcp(exchange: Exchange, review: AdmissionReview): Promise<WorkspaceId> {
  const { virtualWorkspace, signal } = exchange;
  const marked = review.oldObject ?? review.object;
  const id = carriesObject(review)
    ? marked && annotationOf(marked, clusterAnnotation)
    : await workspaceOfScale(exchange, review);
  if (!id) throw badBody(`neither a ${clusterAnnotation} annotation nor a UID tells its workspace`);
  exchange.details.workspace = id;
  exchange.countAgainst(id);
  return id === virtualWorkspace.home.id ? id : (await virtualWorkspace.member(id, signal)).id;
}

/** A Scale has no annotations, but the old one has the UID of the object that is being scaled. */
async function workspaceOfScale(
  { virtualWorkspace, signal }: Exchange,
  { request: { resource, namespace, name }, oldObject }: AdmissionReview,
): Promise<WorkspaceId | undefined> {
  const uid = oldObject && metaText(oldObject, 'uid');
  if (!uid) return undefined;
  const location = { ...resource, namespace: namespace || undefined, name };
  const ask = async (member: WorkspaceClient, asking: AbortSignal): Promise<WorkspaceId[]> =>
    (await member.lookUp(location, 'get', asking)).uid === uid ? [member.id] : [];
  const holders = (await fanOut(await virtualWorkspace.candidates(location, signal), ask, signal)).flat();
  return holders.length === 1 ? holders[0] : undefined;
}

/** What the provider may make of this request's object, or else why it may neither see nor block the request. */
async function accessTo(
  { virtualWorkspace, sender, signal }: Exchange,
  review: AdmissionReview,
  workspace: WorkspaceId,
  type: AdmissionType,
): Promise<{ covers?: Covers; reason?: string }> {
  if (sender === kcpSender) {
    // kcp has checked that the kind is bound to this provider, and the gateway's copy of the binding may lag.
    const isExported = isAmong(virtualWorkspace.baseline.exported, review.request.resource);
    if (isExported || workspace === virtualWorkspace.home.id) return { covers: () => true };
  }
  try {
    const { grant } = await virtualWorkspace.member(workspace, signal);
    const { name, namespace } = review.request;
    const subjects = carriesObject(review) ? objectsOf(review) : [JsonNode.of({ metadata: { name, namespace } })];
    const ruleSets = rulesFor(review, grant, type);
    const covers: Covers = (object) => ruleSets.every((rules) => isWithinLimits(rules, object));
    if (ruleSets.some((rules) => rules.length === 0) || !subjects.every(covers))
      return { reason: 'it is outside the grant' };
    // The object of a subresource such as `eviction` is not stored, and the path decides what it acts on.
    return { covers: carriesObject(review) ? covers : () => true };
  } catch (error) {
    if (hasCode(error, 403)) return { reason: 'the workspace is no member' };
    throw error;
  }
}

/** Webhooks act on `requestResource` too, which differs from `resource` when the API server has converted a request. */
function rulesFor(review: AdmissionReview, grant: Grant, type: AdmissionType): Grant[] {
  const { resource, subResource, requestResource = resource, requestSubResource = subResource } = review.request;
  return [
    { ...resource, subresource: subResource || undefined },
    { ...requestResource, subresource: requestSubResource || undefined },
  ].map((target) => rulesForAdmission(grant, target, type));
}

/** The kind as the view knows it, so that a member's own discovery does not decide which names get a prefix. */
async function kindOf({ virtualWorkspace, signal }: Exchange, { request }: AdmissionReview): Promise<Kind> {
  const kind =
    virtualWorkspace.baseline.exported.find((each) => sameResource(each, request.resource)) ??
    (await lookUp(virtualWorkspace, { members: true, home: true }, request.resource, signal));
  if (kind) return kind;
  throw badBody('no workspace serves its resource');
}

/** Refuses what no API server would send, and what could pass for another kind or another workspace once translated. */
function assertConsistent(review: AdmissionReview, kind: Kind): void {
  const { request } = review;
  const objects = objectsOf(review);
  if (objects.length === 0) throw badBody('it has no object');
  const kinds = [request.kind, request.requestKind ?? request.kind];
  const isOwnKind = carriesObject(review)
    ? request.kind.group === kind.group && kinds.every((each) => each.kind === kind.kind)
    : kinds.every((each) => otherKinds.test(each.kind));
  if (!isOwnKind || !objects.every((object) => isOfKind(object, request.kind)))
    throw badBody('its kind is not that of its resource');

  const { namespace = '' } = request;
  const fits = kind.namespaced ? namespace !== '' : namespace === '' || sameResource(kind, namespaces);
  const own = kind.namespaced ? namespace : '';
  const isElsewhere = (object: ReadonlyJson): boolean =>
    (metaText(object, 'namespace') || (carriesObject(review) ? '' : own)) !== own;
  if (!fits || objects.some(isElsewhere)) throw badBody("its namespace does not fit its kind, or is not its object's");
}

const carriesObject = ({ request }: AdmissionReview): boolean => !otherSubresources.test(request.subResource ?? '');

const objectsOf = ({ object, oldObject }: AdmissionReview): ReadonlyJson[] => [object ?? [], oldObject ?? []].flat();
