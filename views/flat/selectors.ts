/** Translates selectors over flat names into upstream selectors, plus a filter for what upstreams cannot select. */
import { JsonNode } from '../../lib/codec/json.ts';
import { type Item, metaText } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, isEvent, resourceName, sameResource, type WorkspaceId } from '../../lib/kube/resource.ts';
import {
  type FieldRequirement,
  formatFieldSelector,
  formatLabelSelector,
  type LabelRequirement,
  parseFieldSelector,
  parseLabelSelector,
} from '../../lib/kube/selectors.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { eventSubject } from '../../lib/kube/struct.ts';
import { withoutAlias } from './aliases.ts';
import { isBuiltIn, namespaces, nodes, signingRequests } from './built-in-kinds.ts';
import type { TranslationContext } from './codecs.ts';
import { inexactSelector } from './errors.ts';
import { translateHostnameTerm } from './hostnames.ts';
import { nameLabel } from './metadata.ts';
import { type ParsedFlatName, parseFlatName, separator } from './names.ts';
import { translateNamespaceLabelTerm } from './namespace-label-terms.ts';
import { translateAt } from './object.ts';
import { isServedFrom } from './placement.ts';
import { referencesAt } from './rules.ts';
import type { FlatScope } from './scope.ts';
import { hostnameLabel } from './ties.ts';

/** Whether an item that has been translated out belongs in the answer. */
export type ItemFilter = (item: Item) => boolean;

export interface Selection {
  query: URLSearchParams;
  /** Set when only one workspace can hold a match. */
  workspace?: WorkspaceId;
  keep?: ItemFilter;
}

interface SelectorContext {
  request: ApiRequest;
  kind: Kind;
  scope: FlatScope;
}

/**
 * How one term is applied: sent upstream, used as a filter, or `impossible` to match. If none, every object matches.
 */
export interface TermTranslation<Term> {
  send?: Term;
  keep?: ItemFilter;
  impossible?: boolean;
}

/** A placeholder id for any member that the value does not name. No real id looks like it. */
const anyMember = '*';

/** Returns undefined when no object can match. `inPattern` is the workspace of the path's namespace. */
export function translateSelectors(
  context: SelectorContext,
  inPattern: WorkspaceId | undefined,
): Selection | undefined {
  const { request, kind, scope } = context;
  const query = new URLSearchParams(request.query);
  const fields = parseFieldSelector(query.get('fieldSelector') ?? '');
  const hasNames = sameResource(kind, namespaces) || sameResource(kind, nodes) || scope.rules.namespaceLabels.size > 0;
  const labels = hasNames ? parseLabelSelector(query.get('labelSelector') ?? '') : [];
  const isName = ({ key }: LabelRequirement): boolean => key === nameLabel && sameResource(kind, namespaces);
  const workspace = [
    inPattern,
    ...fields.map((term) => fieldWorkspace(term, context)),
    ...labels.filter(isName).map((term) => labelWorkspace(term, scope)),
  ].find((id) => id !== undefined);

  const byField = fields.map((term) => translateFieldTerm(term, workspace, context));
  const byLabel = labels.map((term) =>
    term.key === hostnameLabel && sameResource(kind, nodes)
      ? translateHostnameTerm(term, scope)
      : (isName(term) ? translateLabelTerm : translateNamespaceLabelTerm)(term, workspace, scope),
  );
  const translations = [...byField, ...byLabel];
  if (translations.some(({ impossible }) => impossible)) return undefined;
  rewrite(query, 'fieldSelector', fields, byField, formatFieldSelector);
  rewrite(query, 'labelSelector', labels, byLabel, formatLabelSelector);
  const filters = translations.flatMap(({ keep }) => keep ?? []);
  return { query, workspace, keep: filters.length > 0 ? (item) => filters.every((keep) => keep(item)) : undefined };
}

function rewrite<Term>(
  query: URLSearchParams,
  parameter: string,
  terms: Term[],
  translations: TermTranslation<Term>[],
  format: (terms: Term[]) => string,
): void {
  const selector = format(translations.flatMap(({ send }) => (send ? [send] : [])));
  if (selector === format(terms)) return;
  if (selector) query.set(parameter, selector);
  else query.delete(parameter);
}

/** The stored value that reads as the term's value in this workspace, if there is one. */
function storedValue(
  term: FieldRequirement,
  workspace: WorkspaceId,
  { kind, scope }: SelectorContext,
): string | undefined {
  const translateValue = (direction: TranslationContext['direction'], value: JsonNode): JsonNode =>
    translateAt(term.field.split('.'), value, { kind }, { direction, workspace, scope });
  try {
    const stored = translateValue('write', JsonNode.of(term.value));
    return translateValue('read', stored).text() === term.value ? stored.text() : undefined;
  } catch (error) {
    if (hasCode(error, 422)) return undefined;
    throw error;
  }
}

function fieldWorkspace(term: FieldRequirement, context: SelectorContext): WorkspaceId | undefined {
  const { kind, scope } = context;
  if (!term.equal || dependsOnSibling(term, context)) return undefined;
  if (isSubjectUid(term, context)) return nodeAsUid(term, scope)?.workspace;
  if (storedValue(term, anyMember, context) !== undefined) return undefined;
  // A signer's prefix follows its domain.
  const name = sameResource(kind, signingRequests) ? term.value.replace(/^[^/]*\//, '') : term.value;
  const { workspace } = parseFlatName(withoutAlias(name, scope), scope.home);
  if (storedValue(term, scope.home, context) === undefined) return workspace;
  if (workspace === scope.home || !scope.isKnown(workspace)) return scope.home;
  // A custom object in home may well refer into a member. A Pod in home never runs on a member's Node.
  return isBuiltIn(kind) || !isServedFrom(scope.home, kind, scope) ? workspace : undefined;
}

function translateFieldTerm(
  term: FieldRequirement,
  workspace: WorkspaceId | undefined,
  context: SelectorContext,
): TermTranslation<FieldRequirement> {
  if (isSubjectUid(term, context)) return translateUidTerm(term, context);
  if (workspace !== undefined && (workspace === context.scope.home || !dependsOnSibling(term, context))) {
    const value = storedValue(term, workspace, context);
    return value === undefined ? { impossible: term.equal } : { send: { ...term, value } };
  }
  const plain = !term.value.includes(separator);
  // A plain name also matches the cluster-scoped subjects of members, which read with a prefix.
  if (isSubjectName(term, context) && term.equal && plain) return { send: term, keep: filterBy(term) };
  const sameInEveryMember = storedValue(term, anyMember, context) === term.value;
  if (sameInEveryMember && (plain || !dependsOnSibling(term, context))) return { send: term };
  if (canFilter(term, context)) return { keep: filterBy(term) };
  throw inexactSelector('fieldSelector', formatFieldSelector([term]));
}

const subjectField = ({ kind }: SelectorContext, field: string): string | undefined =>
  isEvent(kind) ? `${eventSubject(kind.group)[0]}.${field}` : undefined;

const isSubjectName = ({ field }: FieldRequirement, context: SelectorContext): boolean =>
  field === subjectField(context, 'name');

const isSubjectUid = ({ field }: FieldRequirement, context: SelectorContext): boolean =>
  field === subjectField(context, 'uid');

/** The member's Node whose flat name a kubelet's Event shows as its subject's UID. */
function nodeAsUid({ value }: FieldRequirement, scope: FlatScope): ParsedFlatName | undefined {
  const node = parseFlatName(value, scope.home);
  return node.workspace !== scope.home && scope.isMember(node.workspace) ? node : undefined;
}

function translateUidTerm(term: FieldRequirement, context: SelectorContext): TermTranslation<FieldRequirement> {
  const name = nodeAsUid(term, context.scope)?.name;
  if (term.equal) return { send: { ...term, value: name ?? term.value }, keep: filterBy(term) };
  if (name === undefined) return { send: term };
  throw inexactSelector('fieldSelector', formatFieldSelector([term]));
}

function dependsOnSibling(term: FieldRequirement, context: SelectorContext): boolean {
  const tree = context.scope.rules.references.get(resourceName(context.kind));
  const declared = referencesAt(tree, term.field.split('.'))?.here ?? [];
  return isSubjectName(term, context) || declared.some(({ when }) => when);
}

/**
 * Whether the gateway can filter on a field itself. The field must be in the response and immutable, or a watch would
 * miss an object that stops matching.
 */
function canFilter(term: FieldRequirement, context: SelectorContext): boolean {
  if (term.field === 'metadata.name' || term.field === 'metadata.namespace') return true;
  const wholeObjects = !context.request.headers.accept?.includes('as=');
  return wholeObjects && (isSubjectName(term, context) || term.field === subjectField(context, 'namespace'));
}

/** An item that lacks the field's parent is only metadata, such as a tombstone, and is kept. */
function filterBy({ field, equal, value }: FieldRequirement): ItemFilter {
  const [parentName = '', name = ''] = field.split('.');
  return ({ object }) => {
    const parent = object.get(parentName);
    return !parent || ((parent.get(name)?.text() ?? '') === value) === equal;
  };
}

function labelWorkspace({ key, operator, values = [] }: LabelRequirement, scope: FlatScope): WorkspaceId | undefined {
  if (key !== nameLabel || operator !== 'In') return undefined;
  const [only, ...others] = new Set(
    values.map((value) => parseFlatName(withoutAlias(value, scope), scope.home).workspace),
  );
  return others.length === 0 ? only : undefined;
}

function translateLabelTerm(
  term: LabelRequirement,
  workspace: WorkspaceId | undefined,
  scope: FlatScope,
): TermTranslation<LabelRequirement> {
  const { key, operator, values } = term;
  if (key !== nameLabel || !values) return { send: term };
  if (operator !== 'In' && operator !== 'NotIn') throw inexactSelector('labelSelector', formatLabelSelector([term]));
  const wanted = operator === 'In';
  const stored = values
    .map((value) => parseFlatName(withoutAlias(value, scope), scope.home))
    .filter((parsed) => workspace === undefined || parsed.workspace === workspace)
    .flatMap(({ name }) => name ?? []);
  if (stored.length === 0) return { impossible: wanted };
  const send = { ...term, values: [...new Set(stored)] };
  if (workspace !== undefined) return { send };
  const names = new Set(values);
  return {
    send: wanted ? send : undefined,
    keep: ({ object }) => names.has(metaText(object, 'name') ?? '') === wanted,
  };
}
