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

/** Where a message quotes a name from the request, or from the key in etcd. */
const quotedName = /(Key: \/[\w./-]*?|Invalid value: \\?"|typed patch object \(\/?)twin\d+x\d/g;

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
  'The gateway refuses what it cannot read, in its own words'({ server, gateway }) {
    const message = gateway.bodies[0]?.message;
    if (server.code < 400 || !ownWords.test(message)) return;
    const isUnrouted = [server, gateway].some(({ code }) => [404, 405, 406, 415].includes(code));
    if (server.code === gateway.code || isUnrouted || message.startsWith('The request body'))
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
  "A refusal's quotes are not translated"({ server, gateway }) {
    const isQuoted = (answer: Comparable) =>
      answer.code === 400 && answer.text?.includes('the object provided is unrecognized');
    if (isQuoted(server) && isQuoted(gateway)) Object.assign(server, gateway);
    if (gateway.code >= 400) gateway.bodies = JSON.parse(JSON.stringify(gateway.bodies).replace(quotedName, '$1@ns@'));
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

  /** An event can be read alone. */
  'Each event of a Table watch names the columns'({ server }) {
    const tables = server.bodies.map((event) => event?.object).filter((object) => object?.kind === 'Table');
    const columns = tables.find(({ columnDefinitions }) => columnDefinitions)?.columnDefinitions;
    for (const table of tables) table.columnDefinitions = columns;
  },

  /** A page that ends with one workspace's objects cannot know whether the next workspace has any. */
  'A list across workspaces may end with an empty page'({ route, server, gateway }) {
    const last = gateway.bodies.at(-1);
    if (
      route !== 'flat' ||
      gateway.bodies.length !== server.bodies.length + 1 ||
      (last?.items ?? last?.rows)?.length !== 0
    )
      return;
    gateway.bodies.pop();
    delete gateway.bodies.at(-1).metadata.continue;
  },
};
