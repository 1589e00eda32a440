/** Refuses a write that would replace a workspace's facts about itself. A dry run tells, for any encoding and patch. */
import { getRequest, resourceName } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { type Field, metadata, objectMeta } from '../../lib/kube/struct.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import {
  accountToken,
  type Fact,
  factNamed,
  keepsFact,
  rootCaName,
  tokenKeys,
  tokenSecretType,
} from '../flat/facts.ts';
import type { ViewContext } from '../view.ts';
import { overwritesFact } from './errors.ts';
import type { PendingWrite } from './pending-write.ts';

const secretType: Field = ['type', 3];
const secretData: Field[] = [
  ['data', 2],
  ['stringData', 4],
];

export async function assertFactsKept({ signal }: ViewContext, pending: PendingWrite): Promise<void> {
  const { request, kind, workspace, scope } = pending.write;
  const { namespace } = request;
  if (namespace === undefined) return;
  const name = request.name ?? pending.body.object?.child(metadata)?.text(objectMeta.name) ?? '';
  const fact = resourceName(kind) === 'secrets' ? await factOfSecret(pending) : factNamed(kind, namespace, name);
  if (!fact) return;
  const [before, after] = [await pending.stored(), await pending.dryRun()];
  const isOwnCa = (pem: string): Promise<boolean> => isCaOf(workspace, pem, signal);
  if (!(await keepsFact(fact, before, after, { namespace, isOwnCa, isHome: workspace.id === scope.home })))
    throw overwritesFact(kind, name, fact.about, workspace.id);
}

/** A Secret's type cannot change, so only a patch that does not give it needs the stored one. */
async function factOfSecret(pending: PendingWrite): Promise<Fact | undefined> {
  const { object } = pending.body;
  const setsToken = object
    ? secretData.some((field) => Object.keys(object.entries(field)).some((key) => tokenKeys.includes(key)))
    : pending.patches(/^(\/(data|stringData)(\/(token|ca\.crt|namespace))?)?$/);
  if (!setsToken) return undefined;
  const isPatch = pending.write.request.verb === 'patch';
  const type = object?.text(secretType) || (isPatch && (await pending.stored())?.get('type')?.text());
  return type === tokenSecretType ? accountToken : undefined;
}

const certificatesIn = (pem: string): string[] =>
  Array.from(pem.matchAll(/-----BEGIN [A-Z ]+-----([^-]*)-----END/g), ([, base64 = '']) => base64.replace(/\s/g, ''));

/** A workspace's own CA is the one that the gateway trusts it by, or the one that it has published in `kube-system`. */
async function isCaOf(workspace: WorkspaceClient, pem: string, signal: AbortSignal): Promise<boolean> {
  const given = certificatesIn(pem);
  if (given.length === 0) return false;
  const own = new Set(certificatesIn(workspace.discoveryCache.upstream.server.connection.ca ?? ''));
  if (given.every((certificate) => own.has(certificate))) return true;
  const location = { group: '', version: 'v1', resource: 'configmaps', namespace: 'kube-system', name: rootCaName };
  const published = await workspace
    .send(getRequest(location), signal)
    .catch((error: unknown) => (hasCode(error, 403, 404) ? undefined : Promise.reject(error)));
  for (const each of certificatesIn(published?.item?.object.get('data')?.get('ca.crt')?.text() ?? '')) own.add(each);
  return given.every((certificate) => own.has(certificate));
}
