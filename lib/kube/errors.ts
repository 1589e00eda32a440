/** Every error that the gateway answers with. Each message names the cause and, where there is one, the fix. */
import { type ApiRequest, type GroupResource, resourceName } from './resource.ts';
import { StatusError } from './status.ts';

const retrySoon = { details: { retryAfterSeconds: 1 } };
const quote = (text: string): string => JSON.stringify(text.length > 300 ? `${text.slice(0, 300)}…` : text);
const inWords = (names: readonly string[]): string =>
  new Intl.ListFormat('en').format(names.length > 10 ? [...names.slice(0, 10), `${names.length - 10} more`] : names);
const about = ({ group, resource }: GroupResource, name?: string) => ({ details: { name, group, kind: resource } });

const waysToChoose = (example: string): string =>
  `the X-Kubernetes-Cluster header, a kubeconfig made with --workspace, the kcp.io/cluster annotation, or /clusters/${example}`;

export const badPath = (path: string, why: string): StatusError =>
  new StatusError(400, `The path ${quote(path)} is not valid: ${why}.`);

export const badParameter = (name: string, value: string, why: string): StatusError =>
  new StatusError(400, `${name} ${quote(value)} is not valid: ${why}.`);

export const badBody = (why: string): StatusError => new StatusError(400, `The request body is not valid: ${why}.`);

export const badHttp = (code: number, why: string): StatusError =>
  new StatusError(code, `The request could not be read: ${why}.`);

export const noContext = (request: ApiRequest): StatusError =>
  new StatusError(
    400,
    `This ${request.verb} of ${resourceName(request)} names no workspace. Give one with ` +
      (request.verb === 'deletecollection'
        ? 'the X-Kubernetes-Cluster header, a kubeconfig made with --workspace, or /clusters/<workspace>.'
        : `${waysToChoose('<workspace>')}.`),
  );

export const unauthenticated = (why: string): StatusError =>
  new StatusError(401, `Unauthorized: ${why}. \`wildgate kubeconfig\` prints a kubeconfig with a valid token.`);

export const forbidden = (why: string): StatusError => new StatusError(403, `Forbidden: ${why}.`);

export const notAMember = (workspace: string): StatusError =>
  forbidden(`workspace ${quote(workspace)} is not a member of this virtual workspace, or is outside the token's scope`);

export const notGranted = (request: ApiRequest, workspace: string): StatusError => {
  const what = [resourceName(request), request.subresource].filter(Boolean).join('/');
  const which = request.name === undefined ? '' : ` ${quote(request.name)}`;
  const where = request.namespace === undefined ? '' : ` in namespace ${quote(request.namespace)}`;
  return new StatusError(
    403,
    `Forbidden: workspace ${workspace} does not grant ${request.verb} on ${what}${which}${where} here. ` +
      "Check the export's claims and the binding that accepts them, the type's permissions, or --home-namespace.",
    about(request, request.name),
  );
};

export const notOffered = (request: ApiRequest): StatusError =>
  forbidden(
    `no workspace grants ${request.verb} on ${[resourceName(request), request.subresource].filter(Boolean).join('/')} here. ` +
      "Add it to the export's resources or claims, or to the type's permissions",
  );

/** Not 404, which a garbage collector would take for the deletion of an object that may well exist. */
export const kindConflict = (why: string): StatusError =>
  forbidden(`${why} Give all members the same CRD, or use /clusters/<workspace>`);

export const referenceNotFound = (request: ApiRequest, kind: string, name: string): StatusError =>
  new StatusError(
    400,
    `This ${request.verb} of ${resourceName(request)} would follow ${quote(kind)} ${quote(name)}, which no workspace has. ` +
      `Name a workspace with ${waysToChoose('<workspace>')}.`,
  );

export const notFound = (resource: GroupResource, name: string): StatusError =>
  new StatusError(404, `${resourceName(resource)} ${quote(name)} not found`, about(resource, name));

export const alreadyExists = (resource: GroupResource, name: string): StatusError =>
  new StatusError(409, `${resourceName(resource)} ${quote(name)} already exists`, {
    reason: 'AlreadyExists',
    ...about(resource, name),
  });

export const sharedConfiguration = (request: ApiRequest): StatusError =>
  forbidden(
    `${resourceName(request)} ${quote(request.name ?? '')} is in home, where all copies of the operator read it and none ` +
      'may change it. Change it in home, or delete it there so that each copy keeps its own',
  );

export const notServed = (what: string): StatusError =>
  new StatusError(404, `the server could not find the requested resource: ${quote(what)} is not served here`);

export const kindNotInWorkspace = (request: ApiRequest, kind: string | undefined, workspace: string): StatusError =>
  new StatusError(
    404,
    `Workspace ${workspace} does not serve ${kind ? `the kind ${quote(kind)}, ` : ''}${resourceName(request)} ` +
      `in version ${request.version}. Install its CRD there, or bind the export that has it.`,
    about(request),
  );

export const noSuchVirtualWorkspace = (why: string): StatusError =>
  new StatusError(404, `There is no such virtual workspace: ${why}.`);

export const methodNotAllowed = (method: string, path: string): StatusError =>
  new StatusError(405, `${method} is not supported on ${quote(path)}.`);

export const notAcceptable = (accept: string): StatusError =>
  new StatusError(406, `None of ${quote(accept)} can be served. Accept application/json.`);

export const ambiguousName = (resource: GroupResource, name: string, workspaces: readonly string[]): StatusError =>
  new StatusError(
    409,
    `${resourceName(resource)} ${quote(name)} exists in ${inWords(workspaces)}. ` +
      `Choose one with ${waysToChoose(workspaces[0] ?? '<workspace>')}. ` +
      'Only a request with a body carries the annotation, so kubectl apply needs --server-side for it.',
    about(resource, name),
  );

export const replacedMeanwhile = (resource: GroupResource, name: string): StatusError =>
  new StatusError(
    409,
    `${resourceName(resource)} ${quote(name)} changed while the request was checked. Read it again and retry.`,
    about(resource, name),
  );

/** `cause` is for metrics: what the client sent, a member that left, a grant that changed, or an upstream's failure. */
export const expired = (cause: 'version' | 'member' | 'grant' | 'upstream', why: string): StatusError =>
  Object.assign(new StatusError(410, `The resource version is too old: ${why}. List again.`), { cause });

export const tooLarge = (what: string, limit: number, setting: string): StatusError =>
  new StatusError(413, `${what} is over the limit of ${limit}. The gateway's ${setting} setting raises it.`);

export const unsupportedMediaType = (type: string): StatusError =>
  new StatusError(415, `A body of type ${quote(type)} is not supported. Send JSON, YAML or protobuf.`);

export const invalid = (field: string, why: string): StatusError =>
  new StatusError(422, `${field} is not valid: ${why}.`, {
    details: { causes: [{ reason: 'FieldValueInvalid', field, message: why }] },
  });

export const tooMany = (what: string, limit: number, setting: string): StatusError =>
  new StatusError(429, `There are already ${limit} ${what}. The gateway's ${setting} setting allows more.`, retrySoon);

/** Clients wait as long as they are told, and a breaker may be reset sooner than it would recover. */
const retryIn = (ms: number) => ({ details: { retryAfterSeconds: Math.min(Math.ceil(ms / 1000), 30) } });

export const throttled = (rule: string, waitMs: number): StatusError =>
  new StatusError(429, `The gateway's limit "${rule}" allows no more of these requests just now.`, retryIn(waitMs));

export const breakerOpen = (rule: string, waitMs: number): StatusError =>
  new StatusError(
    429,
    `The gateway's breaker "${rule}" has tripped on too many of these requests. ` +
      (Number.isFinite(waitMs)
        ? `It recovers in ${Math.ceil(waitMs / 1000)} s.`
        : 'It stays open until its reset key in the config is changed.'),
    retryIn(waitMs),
  );

export const injected = (code: number, rule: string): StatusError =>
  new StatusError(
    code,
    `This failure was injected by the gateway's fault rule "${rule}".`,
    code === 429 ? retrySoon : {},
  );

export const internal = (requestId: string): StatusError =>
  new StatusError(500, `The gateway failed on request ${requestId}. Its log has the cause.`);

/** Safe to retry: nothing was changed. */
export const unavailable = (name: string, why: string): StatusError =>
  new StatusError(503, `${name} is unavailable: ${why}.`, retrySoon);

/** An upstream's 429 with its own `Retry-After`, where the client cannot tell which upstream was asked. */
export const throttledBy = (name: string, { status, received }: StatusError): StatusError =>
  new StatusError(429, `${name} is throttling requests: ${status.message.replace(/\.$/, '')}.`, {
    details: status.details,
    received: { warning: received?.warning },
  });

export const sourceDown = (cause: StatusError): StatusError =>
  new StatusError(
    503,
    `${cause.message} The list would be incomplete. Retry, or use a kubeconfig made with --skip-unavailable or --when-down stale.`,
    retrySoon,
  );

/** Has no `Retry-After`, which would make client-go send the write a second time. */
export const outcomeUnknown = (name: string, why: string): StatusError =>
  new StatusError(503, `${name} did not answer (${why}). The write may have been applied: read before you retry.`);
