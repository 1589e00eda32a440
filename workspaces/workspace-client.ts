import { Lifetime } from '../lib/async/clock.ts';
import { derive, type Live } from '../lib/async/live.ts';
import type { JsonNode } from '../lib/codec/json.ts';
import { asObjects, type Form, mediaTypeOf, prefersProtobuf } from '../lib/kube/accept.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import { notFound, notGranted } from '../lib/kube/errors.ts';
import { metaText } from '../lib/kube/item.ts';
import {
  type ApiRequest,
  getRequest,
  isEndless,
  isRead,
  type Location,
  type Verb,
  type WorkspaceId,
} from '../lib/kube/resource.ts';
import { formatFieldSelector } from '../lib/kube/selectors.ts';
import { hasCode, type StatusError } from '../lib/kube/status.ts';
import { isDenial } from '../upstream/denial.ts';
import type { DiscoveryCache } from '../upstream/discovery-cache.ts';
import type { Headers, Reply } from '../upstream/message.ts';
import { asUnavailable, type Delegation, send as sendUpstream, type Upstream } from '../upstream/upstream.ts';
import {
  addClusterAnnotations,
  needsAnnotations,
  neutralizeClusterAnnotation,
  stripClusterAnnotations,
  withAnnotationsCreated,
} from './cluster-annotations.ts';
import { type Answer, forward, type ForwardOptions } from './forward.ts';
import { type Grant, isUnlimited, isWithinLimits, type Rule, rulesFor, rulesForRequest } from './grants/grant.ts';
import { objectOf, rulesForNewName, sendWrite } from './grants/guarded-write.ts';
import { withImpliedKind } from './implied-kind.ts';
import type { Workspace } from './membership.ts';
import { memberSource } from './sources/member-source.ts';
import type { ListQuery, Source } from './sources/source.ts';

export interface WorkspaceClientOptions {
  /** Undefined while it is not known whether the workspace is a member. */
  grant: Live<Grant | undefined>;
  as: Delegation | undefined;
  annotatesObjects: boolean;
}

/** Only `uid`: the object exists. Both: it exists outside the grant. Only `refusal`: the caller may not look. Neither: it does not exist. */
export interface LookupResult {
  uid?: string;
  refusal?: StatusError;
}

const reachOf = ({ names, namespaces, selector }: Rule): string => JSON.stringify([names, namespaces, selector]);

/** One workspace as one caller may use it. Every request through it is checked against the grant. */
export class WorkspaceClient {
  readonly id: WorkspaceId;
  readonly path: string | undefined;
  readonly discoveryCache: DiscoveryCache;
  readonly #upstream: Upstream;
  readonly #options: WorkspaceClientOptions;

  constructor(workspace: Workspace, options: WorkspaceClientOptions) {
    this.id = workspace.id;
    this.path = workspace.path;
    this.discoveryCache = workspace.discoveryCache;
    this.#upstream =
      options.as === workspace.upstream.as ? workspace.upstream : { ...workspace.upstream, as: options.as };
    this.#options = options;
  }

  get grant(): Grant {
    return this.#options.grant.value ?? [];
  }

  /** Its path or else its id, for messages. */
  get name(): string {
    return this.path ?? this.id;
  }

  /** Whether it is a cluster, and not one of a server's many workspaces. Only such a server annotates objects itself. */
  get hasOwnServer(): boolean {
    return this.#options.annotatesObjects;
  }

  /** Turns false when the workspace leaves. */
  get isMember(): Live<boolean> {
    return derive(this.#options.grant, (grant) => grant?.length !== 0);
  }

  /** Whether the grant allows the request on at least some objects. */
  allows(request: ApiRequest): boolean {
    const spans = request.verb === 'list' || request.verb === 'watch';
    return (spans ? rulesFor : rulesForRequest)(this.grant, request).length > 0;
  }

  /**
   * Sends any request but a list or a watch. A stream or a tunnel lasts until `signal` aborts or the grant is lost.
   * With `allowsProtobuf`, the answer is a stream of protobuf if the client prefers that and nothing here must read it.
   */
  async send(request: ApiRequest, signal: AbortSignal, allowsProtobuf = false): Promise<Answer> {
    const rules = this.#rules(request);
    if (isEndless(request)) {
      const matching = await this.#rulesForParent(request, signal);
      const isLost = (): boolean => {
        const now = rulesForRequest(this.grant, request);
        return !now.some((rule) => !rule.selector || matching.some((held) => reachOf(held) === reachOf(rule)));
      };
      const open = new Lifetime(signal).endWhen(this.#options.grant, isLost);
      return forward(this.#upstream, this.id, request, open.signal);
    }
    const options = allowsProtobuf && this.#takesProtobuf(request) ? { asProtobuf: true } : undefined;
    const answer = await (isRead(request)
      ? this.#read(request, signal, options)
      : this.#write(request, rules, signal, options));
    if (answer.item && this.#options.annotatesObjects) {
      const { object } = answer.item;
      for (const each of request.verb === 'deletecollection' ? (object.get('items')?.items() ?? []) : [object])
        addClusterAnnotations(each, this.id);
    }
    return answer;
  }

  /**
   * The UID of the object, if it exists here and may be reached with `verb`.
   * Throws 503 or 429 if that is not certain, and 403 if it is outside the grant or the caller's own rights.
   */
  async find(location: Location, verb: Verb, signal: AbortSignal): Promise<string | undefined> {
    const { uid, refusal } = await this.lookUp(location, verb, signal);
    if (refusal) throw refusal;
    return uid;
  }

  /** Like `find`, but returns a 403 instead of throwing it. */
  async lookUp(location: Location, verb: Verb, signal: AbortSignal): Promise<LookupResult> {
    const rules = (): Rule[] => rulesForRequest(this.grant, { ...location, verb });
    if (rules().length === 0) return {};
    try {
      const object = await new Lifetime(signal)
        .endAfter(this.#upstream.clock, this.#upstream.server.timeoutMs)
        .run((finding) =>
          this.#stored(location, { as: 'PartialObjectMetadata', version: 'v1' }, finding, { isBulk: true }),
        );
      if (rules().length === 0) return {};
      const uid = metaText(object, 'uid') ?? '';
      if (isWithinLimits(rules(), object)) return { uid };
      return { uid, refusal: notGranted({ ...getRequest(location), verb }, this.id) };
    } catch (error) {
      signal.throwIfAborted();
      if (hasCode(error, 404) || rules().length === 0) return {};
      if (isDenial(this.#upstream, error)) return { refusal: error };
      throw asUnavailable(this.#upstream, error);
    }
  }

  /** Reads a path that is no resource, such as `/readyz/etcd`. No grant covers those, so the caller must have the whole cluster. */
  readNonResource(path: string, headers: Headers, signal: AbortSignal): Promise<Reply> {
    return sendUpstream(this.#upstream, { method: 'GET', path, headers, opaque: true }, signal);
  }

  source(query: ListQuery): Source {
    const { grant, annotatesObjects } = this.#options;
    return memberSource(
      { id: this.id, upstream: this.#upstream, discoveryCache: this.discoveryCache },
      grant,
      query,
      annotatesObjects,
    );
  }

  #takesProtobuf(request: ApiRequest): boolean {
    if (this.#options.annotatesObjects || !prefersProtobuf(request.headers.accept)) return false;
    // An update or an apply may create the object.
    const verbs =
      request.verb === 'update' || request.verb === 'patch' ? [request.verb, 'create' as const] : [request.verb];
    return verbs.every((verb) =>
      rulesForRequest(this.grant, { ...request, verb }).some((rule) => isUnlimited(rule) && !rule.validate),
    );
  }

  #rules(request: ApiRequest): Rule[] {
    const rules = [...rulesForRequest(this.grant, request), ...rulesForNewName(this.grant, request)];
    if (rules.length === 0) throw notGranted(request, this.id);
    return rules;
  }

  /** The rules that allow a request for a subresource, given the labels of the object that it belongs to. Never empty. */
  async #rulesForParent(request: ApiRequest, signal: AbortSignal): Promise<Rule[]> {
    const rules = this.#rules(request);
    if (rules.some(({ selector }) => !selector)) return rules;
    const parent = await this.#stored(request, { as: 'PartialObjectMetadata', version: 'v1' }, signal);
    const matching = this.#rules(request).filter((rule) => isWithinLimits([rule], parent));
    if (matching.length === 0) throw notGranted(request, this.id);
    return matching;
  }

  /** Reads an object for the gateway's own checks. It falls back to a list, since RBAC often allows `list` without `get`. */
  async #stored(location: Location, form: Form, signal: AbortSignal, options?: { isBulk: true }): Promise<JsonNode> {
    const get = getRequest(location);
    const read = async (request: ApiRequest): Promise<JsonNode> =>
      objectOf(await forward(this.#upstream, this.id, request, signal, options));
    try {
      return await read({ ...get, headers: { accept: `${mediaTypeOf(form, 'one')},${mediaTypes.json}` } });
    } catch (error) {
      if (!hasCode(error, 403) || !this.allows({ ...get, verb: 'list' })) throw error;
      const name = location.name ?? '';
      const fieldSelector = formatFieldSelector([{ field: 'metadata.name', equal: true, value: name }]);
      const query = new URLSearchParams({ fieldSelector });
      const list = await read({ ...get, name: undefined, query }).catch(() => Promise.reject(error));
      const [object] = list.get('items')?.items() ?? [];
      if (object) return object;
      throw notFound(location, name);
    }
  }

  async #read(request: ApiRequest, signal: AbortSignal, options?: ForwardOptions): Promise<Answer> {
    const answer = await forward(this.#upstream, this.id, request, signal, options);
    // Checked again: the grant may have shrunk while the answer was on its way.
    const rules = this.#rules(request);
    // A Scale has no labels of its own.
    if (request.subresource === 'scale') return this.#rulesForParent(request, signal).then(() => answer);
    if (rules.some(({ selector }) => !selector) || (answer.item && isWithinLimits(rules, answer.item.object)))
      return answer;
    throw notGranted(request, this.id);
  }

  async #write(
    given: ApiRequest,
    rules: readonly Rule[],
    signal: AbortSignal,
    options?: ForwardOptions,
  ): Promise<Answer> {
    const send = (request: ApiRequest): Promise<Answer> => {
      const now = this.#rules(given).map(reachOf);
      if (!rules.every((rule) => now.includes(reachOf(rule)))) throw notGranted(given, this.id);
      return forward(this.#upstream, this.id, request, signal, options);
    };
    let request = await withImpliedKind(given, this.discoveryCache);
    if (this.#options.annotatesObjects) {
      request = stripClusterAnnotations(request, this.id);
      const stored = needsAnnotations(request) ? await send(getRequest(request)).catch(() => undefined) : undefined;
      if (stored?.item && !stored.item.object.get('metadata')?.get('annotations'))
        request = withAnnotationsCreated(request);
    } else request = neutralizeClusterAnnotation(request, this.id);
    const createRules = rulesForRequest(this.grant, { ...request, verb: 'create' });
    const stored = (): Promise<JsonNode> => this.#stored(request, asObjects, signal);
    return sendWrite(request, { rules, createRules, stored, send, refusal: () => notGranted(given, this.id) });
  }
}
