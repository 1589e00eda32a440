/** Issues a token and formats it for a client of the gateway. */
import { stringify } from 'yaml';
import { parseSliceReference, type Scope } from '../auth/caller.ts';
import { issueToken, scopeSchema } from '../auth/gateway-token.ts';
import { checkTokenName } from '../auth/revocation.ts';
import { SettingsError } from '../config/settings-error.ts';
import { selectorProblem } from '../lib/kube/member-labels.ts';
import { messageOf } from '../lib/kube/status.ts';
import { isWorkspaceName } from '../lib/kube/url.ts';
import { type Address, formatAddress, parseAddress } from '../workspaces/virtual/address.ts';
import { clusterEntry } from './cluster-entry.ts';
import { consoleLink } from './console/sign-in.ts';
import type { State } from './state.ts';

export interface ClientOptions extends Omit<Scope, 'path'> {
  /** By default, where the gateway last listened. */
  server?: string;
  ttlSeconds?: number;
  /** Logs and traffic rules call the token `wildgate:token:<name>`, and `wildgate revoke-token` takes the name. */
  name?: string;
  as?: string;
  asGroups?: readonly string[];
  /** A workspace that the server's URL names, though the token is not confined to it. `kubectl ws` starts there. */
  enter?: string;
  format?: 'kubeconfig' | 'secret' | 'console';
}

export const defaultTtlSeconds = 24 * 3600;

/**
 * Returns a kubeconfig, a Secret in the shape of a service account's, or a link to the console. Its token is confined
 * to `path`.
 */
export async function clientConfig(state: State, path: string, options: ClientOptions = {}): Promise<string> {
  const {
    server,
    ttlSeconds = defaultTtlSeconds,
    name: tokenName,
    as,
    asGroups = [],
    format,
    enter,
    ...scope
  } = options;
  checkScope({ ...scope, path });
  const address = checkedAddress(path, options);
  if (enter !== undefined) checkEnter(address, enter, format);
  const keys = await state.keys();
  const url = await state.announcedUrl();
  const ca = format === 'console' ? undefined : await state.clientCa();
  const prefix = formatAddress(address);
  const token = await issueToken(keys, {
    scope: { ...scope, path: prefix || '/' },
    as: as ? { name: as, groups: asGroups } : undefined,
    name: tokenName,
    ttlSeconds,
  });

  const namespace = scope.homeNamespaces?.[0];
  if (format === 'secret') {
    const stringData = { token, 'ca.crt': ca, namespace: namespace ?? 'default' };
    return stringify(
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'wildgate' }, type: 'Opaque', stringData },
      { lineWidth: 0 },
    );
  }
  const base = (server ?? url)?.replace(/\/+$/, '');
  if (!base)
    throw new SettingsError(`No gateway has listened with the state in ${state.folder}. Pass its URL with --server.`);
  if (format === 'console') return `${consoleLink(base, token)}\n`;
  const name = 'wildgate';
  const start = enter ? formatAddress({ ...address, view: { type: 'member', workspace: enter } }) : prefix;
  return stringify(
    {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name, cluster: clusterEntry(base + start, ca) }],
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: name, user: name, namespace } }],
      'current-context': name,
    },
    { lineWidth: 0, version: '1.1', directives: false },
  );
}

/** A library's caller may pass anything, and the gateway would refuse a token with a scope that it cannot read. */
function checkScope(scope: Scope): void {
  const [issue] = scopeSchema.safeParse(JSON.parse(JSON.stringify(scope))).error?.issues ?? [];
  if (issue)
    throw new SettingsError(
      `${issue.path.length > 0 ? `The option ${issue.path.join('.')}` : 'An option'} is not valid: ${issue.message}.`,
    );
  if (scope.skipUnavailable && (scope.whenDown ?? 'skip') !== 'skip')
    throw new SettingsError(`skipUnavailable means whenDown: 'skip'. Leave it out to use '${scope.whenDown}'.`);
}

/** The address in `path`. Throws unless it and the options make a valid token. */
export function checkedAddress(
  path: string,
  {
    workspaces,
    selector,
    homeNamespaces,
    hideHomeEvents,
    name,
    as,
    asGroups,
    copy,
    shard,
    endpointSlice,
  }: ClientOptions,
): Address {
  let address: Address;
  try {
    address = parseAddress(path);
  } catch (error) {
    throw new SettingsError(messageOf(error));
  }
  const badWorkspace = workspaces?.find((name) => !isWorkspaceName(name));
  const badNamespace = homeNamespaces?.find((name) => !/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name));
  const badUser = [as ?? '-', ...(asGroups ?? [])].find((name) => /^$|^\s|\s$|\p{Cc}/u.test(name));
  if (badWorkspace !== undefined)
    throw new SettingsError(`--workspace ${JSON.stringify(badWorkspace)} is not a workspace's id or path.`);
  if (badNamespace !== undefined)
    throw new SettingsError(`--home-namespace ${JSON.stringify(badNamespace)} is not a namespace's name.`);
  if (badUser !== undefined)
    throw new SettingsError(`${JSON.stringify(badUser)} cannot be the name of a user or a group.`);
  const badSelector = selector === undefined ? undefined : selectorProblem(selector);
  if (badSelector)
    throw new SettingsError(`--selector ${JSON.stringify(selector?.slice(0, 100))} is not valid: ${badSelector}.`);
  if (name !== undefined) checkTokenName(name);
  if (hideHomeEvents && as)
    throw new SettingsError("With --as, that user's RBAC decides about home's Events. Leave out --hide-home-events.");
  if (hideHomeEvents && address.endpoint.type === 'root' && address.view?.type !== 'member' && !workspaces)
    throw new SettingsError(`Home is a member of ${path}, so --hide-home-events needs --workspace to leave it out.`);
  if (asGroups?.length && !as) throw new SettingsError('--as-group needs --as.');
  if (workspaces && address.view?.type === 'member')
    throw new SettingsError(`${path} is one workspace already. Leave out --workspace.`);
  if (copy && (address.view?.type !== 'member' || shard))
    throw new SettingsError("A copy's token is for one member, such as /clusters/alpha, and for no shard.");
  if (endpointSlice !== undefined) checkSlice(address, endpointSlice);
  return address;
}

function checkSlice({ endpoint }: Address, reference: string): void {
  if (endpoint.type !== 'apiexport')
    throw new SettingsError('--endpoint-slice needs the path of an export: /services/apiexport/<workspace>/<export>.');
  const { workspace = endpoint.workspace, name } = parseSliceReference(reference);
  if (!isWorkspaceName(workspace) || !/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/.test(name))
    throw new SettingsError(
      `--endpoint-slice ${JSON.stringify(reference.slice(0, 100))} is not a slice's name, or <workspace>:<name> such as root:ops:europe.`,
    );
}

function checkEnter({ view }: Address, workspace: string, format: ClientOptions['format'] = 'kubeconfig'): void {
  if (!isWorkspaceName(workspace))
    throw new SettingsError(`--enter ${JSON.stringify(workspace.slice(0, 100))} is not a workspace's id or path.`);
  if (view && view.type !== 'wildcard')
    throw new SettingsError('--enter needs a path that reaches each workspace by its own URL, such as /.');
  if (format !== 'kubeconfig') throw new SettingsError(`--format ${format} has no server URL. Leave out --enter.`);
}
