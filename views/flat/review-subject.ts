/** Reads and translates whom an access review asks about, for reviews that a webhook makes from a relayed `userInfo`. */
import { entryKey, entryValue } from '../../lib/codec/protobuf.ts';
import type { Body } from '../../lib/kube/body.ts';
import { workspaceExtra } from '../../lib/kube/published.ts';
import type { GroupResource, WorkspaceId } from '../../lib/kube/resource.ts';
import { type Field, metadata, objectMeta } from '../../lib/kube/struct.ts';
import { workspaceOf } from './aliases.ts';
import { reviewedNamespace } from './built-in-references.ts';
import {
  type Codec,
  inOwnWorkspace,
  inPattern,
  serviceAccountIn,
  translate,
  translateField,
  type TranslationContext,
} from './codecs.ts';
import type { FlatScope } from './scope.ts';

export type ReviewBody = Exclude<Body, { format: 'json-patch' }>;

const spec: Field = ['spec', 2];
const resourceAttributes: Field = ['resourceAttributes', 1];
const user: Field = ['user', 3];
const groups: Field = ['groups', 4];
const extra: Field = ['extra', 5];
const extraValues: Field = ['items', 1];
const reviewedResource: Field = ['resource', 5];
const reviewedName: Field = ['name', 7];

export const isSubjectReview = ({ group, resource }: GroupResource): boolean =>
  group === 'authorization.k8s.io' && /^(local)?subjectaccessreviews$/.test(resource);

/** The values of the workspace key in the review's `extra`. The relay gives it exactly one. */
export function workspacesInExtra(body: ReviewBody): string[] {
  if (body.format === 'json') {
    const values = body.node.get('spec')?.get('extra')?.get(workspaceExtra)?.items() ?? [];
    return values.map((value) => value.text() ?? '');
  }
  const entries = body.object.child(spec)?.children(extra) ?? [];
  return entries
    .filter((entry) => entry.text(entryKey) === workspaceExtra)
    .flatMap((entry) => entry.child(entryValue)?.texts(extraValues) ?? []);
}

/** The prefix of the user's namespace, if the user is a service account. */
export function workspaceOfAccount({ object }: ReviewBody, scope: FlatScope): WorkspaceId | undefined {
  const [, namespace = ''] = /^system:serviceaccount:([^:]*):/.exec(object.child(spec)?.text(user) ?? '') ?? [];
  return workspaceOf(namespace, scope);
}

export const namespacesOf = ({ object }: ReviewBody): string[] =>
  [
    object.child(metadata)?.text(objectMeta.namespace) ?? '',
    object.child(spec)?.child(resourceAttributes)?.text(reviewedNamespace) ?? '',
  ].filter(Boolean);

export const removeWorkspaceExtra = ({ object }: ReviewBody): void =>
  object.child(spec)?.setEntry(extra, workspaceExtra, undefined);

/** Edits the workspace's own names into a review. Throws 422 if one of its names is another member's. */
export function translateSubjectReview(body: ReviewBody, context: TranslationContext): void {
  const [names, accounts] = [inOwnWorkspace(context), serviceAccountIn(context)];
  const asked = body.object.child(spec);
  translateField(body.object.child(metadata), objectMeta.namespace, names, context);
  translateField(asked, user, accounts, context);
  const inGroup = (group: string): string => translate(accounts, group, context, 'groups');
  if (body.format === 'protobuf') {
    const message = body.object.child(spec);
    message?.setTexts(groups, message.texts(groups).map(inGroup));
  } else {
    for (const group of body.node.get('spec')?.get('groups')?.items() ?? []) group.replace(inGroup(group.text() ?? ''));
  }

  const attributes = asked?.child(resourceAttributes);
  if (!attributes?.text(reviewedNamespace) || attributes.text(reviewedResource) === 'namespaces')
    translateField(attributes, reviewedName, afterAnySlash(names), context);
  translateField(attributes, reviewedNamespace, names, context);
}

/** A cluster-scoped name, or a signer's such as `issuers.cert-manager.io/<namespace>.<name>`. */
const afterAnySlash = (codec: Codec): Codec => inPattern(/^([^/]*\/)(.*)$/, codec, codec);
