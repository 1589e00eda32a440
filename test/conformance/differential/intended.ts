/** The differences that are intended. `docs/fidelity.md` has the same list. Each entry erases its own from a pair of answers. */
import type { Comparable, Json } from './compare.ts';
import type { Generated } from './requests.ts';
import type { RouteName } from './route.ts';

export interface Pair {
  request: Generated;
  route: RouteName;
  server: Comparable;
  gateway: Comparable;
}

const objectsIn = (body: Json): Json[] =>
  body ? [body, ...[body.object, ...(body.items ?? []), ...(body.rows ?? [])].flatMap(objectsIn)] : [];

const ownWords = /is not valid: .*\.$|is not served here$|can be served\.|is not supported( on|\. Send)/;

/** Where a message begins to quote the request, or the key in etcd. */
const quote = /(Key: \/|Invalid value: |typed patch object \(|is missing in |name of the object \().*/gs;

export const intended: Record<string, (pair: Pair) => void> = {
  /** Clients that know of workspaces need to be told an object's. */
  'The workspace is named'({ gateway }) {
    delete gateway.headers['x-kubernetes-cluster'];
    for (const { metadata } of gateway.bodies.flatMap(objectsIn)) {
      if (!metadata?.annotations) continue;
      for (const key of ['kcp.io/cluster', 'kcp.io/path'])
        if (metadata.annotations[key] === 'alpha') delete metadata.annotations[key];
      if (Object.keys(metadata.annotations).length === 0) delete metadata.annotations;
    }
  },

  /** They describe one server, and an answer may come from many or from the watch cache. */
  "The server's own headers stay behind"({ server, gateway }) {
    for (const { headers } of [server, gateway])
      for (const name of Object.keys(headers))
        if (/^(x-kubernetes-pf-|cache-control|x-content-type-options)/.test(name)) delete headers[name];
  },

  /** It must read a request to check it, and names the way out. Of two faults it may find the other one first. */
  'The gateway refuses what it cannot read, in its own words'({ request, server, gateway }) {
    const message = gateway.bodies[0]?.message;
    if (server.code < 400 || !ownWords.test(message)) return;
    const isUnrouted = [server, gateway].some(({ code }) => [404, 405, 406, 415].includes(code));
    const hasSecondFault =
      request.query.includeObject === 'Everything' || /rank>x|a\/b\/c/.test(request.query.labelSelector ?? '');
    if (server.code === gateway.code || hasSecondFault || isUnrouted || message.startsWith('The request body'))
      Object.assign(server, gateway);
  },

  /** The server creates a custom object there whatever its name, which would get around a grant of that one name. */
  "A POST to an object's path is refused"({ request, server, gateway }) {
    if (request.method === 'POST' && request.path === request.subject && gateway.code === 405)
      Object.assign(server, gateway);
  },

  /** Views translate the deleted objects, and no client prints them. */
  'A deletecollection is answered with whole objects'({ request, server, gateway }) {
    const isOfCollection = request.method === 'DELETE' && !request.path.startsWith(request.subject ?? '');
    if (isOfCollection && request.headers.accept?.includes(';as=') && gateway.code === 200)
      Object.assign(server, gateway);
  },

  /** Clients can read a Status. */
  'A refusal in plain text becomes a Status'({ server, gateway }) {
    const [text] = server.bodies;
    if (
      server.code >= 400 &&
      server.code === gateway.code &&
      typeof text === 'string' &&
      gateway.bodies[0]?.kind === 'Status'
    )
      Object.assign(server, gateway);
  },

  /** The gateway translates the names that a refusal is about. A quote is of what the server got: JSON, with its own names. */
  "A refusal's quotes are not translated"({ request, server, gateway }) {
    // The server quotes a body without a kind as JSON. If it has made that from YAML itself, the keys are sorted.
    const isYaml = request.headers['content-type'] === 'application/yaml';
    const isQuoted = ({ code, text = '' }: Comparable) =>
      code === 400 &&
      (text.includes('the object provided is unrecognized') || (isYaml && text.includes('is missing in')));
    if (isQuoted(server) && isQuoted(gateway)) return void Object.assign(server, gateway);
    const inFlatNames = (_: string, value: unknown) =>
      typeof value === 'string' ? value.replace(quote, (text) => text.replace(/twin\d+x\d/g, '@ns@')) : value;
    if (gateway.code >= 400) gateway.bodies = JSON.parse(JSON.stringify(gateway.bodies), inFlatNames);
  },

  /** Lists and translated refusals are written anew, and the server indents a refusal or not by the `Accept` that it gets. */
  'Spacing and empty fields may differ'({ route, server, gateway }) {
    const isIndented = [server, gateway].some(({ text }) => text?.startsWith('{\n'));
    if (isIndented || (route === 'flat' && server.text?.includes('@ns@'))) server.text = gateway.text = undefined;
    for (const body of [...server.bodies, ...gateway.bodies]) {
      if (body?.metadata?.continue === '') delete body.metadata.continue;
      for (const key of ['items', 'rows']) if (body?.[key] === null) body[key] = [];
    }
  },

  /** It may be from a gateway with other keys. A 410 makes a client list again. */
  "A continue token or a watch's version that cannot be read has expired"({ request, server, gateway }) {
    const status = request.query.watch ? gateway.bodies[0]?.object : gateway.bodies[0];
    const isDamaged = request.query.continue === 'damaged' || request.query.resourceVersion === 'soon';
    if (isDamaged && status?.code === 410) Object.assign(server, gateway);
  },

  /** It means nothing there. */
  'A watch ignores a continue token'({ request, server, gateway }) {
    if (request.query.watch && request.query.continue && server.code === 422) Object.assign(server, gateway);
  },

  /** An event can be read alone. */
  'Each event of a Table watch names the columns'({ server }) {
    const tables = server.bodies.map((event) => event?.object).filter((object) => object?.kind === 'Table');
    const columns = tables.find(({ columnDefinitions }) => columnDefinitions)?.columnDefinitions;
    for (const table of tables) table.columnDefinitions = columns;
  },

  /** The gateway applies some selectors itself, and a full page cannot know whether the next workspace has more. */
  'A list across workspaces may have short or empty pages'({ request, route, server, gateway }) {
    if (
      route !== 'flat' ||
      !request.query.limit ||
      request.query.watch ||
      !request.query.labelSelector?.startsWith('twin=')
    )
      return;
    for (const answer of [server, gateway])
      if (answer.code === 200) answer.bodies = answer.bodies.flatMap(({ items, rows }) => items ?? rows);
  },
};
