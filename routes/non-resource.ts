import { notServed } from '../lib/kube/errors.ts';
import { readReply } from '../upstream/calls.ts';
import { streamOf } from '../upstream/message.ts';
import { relay } from './object.ts';
import type { RequestContext } from './request-context.ts';

/**
 * A path such as `/readyz/etcd` or `/openid/v1/jwks`, from the one cluster that the view shows and with the caller's
 * rights there. An export or a lifecycle grants only resources, and a copy sees only those.
 */
export async function nonResource(context: RequestContext, path: string, query: URLSearchParams): Promise<void> {
  const { virtualWorkspace, coverage, headers, id, signal } = context;
  const workspace = coverage.one;
  if (!workspace || !virtualWorkspace.traits.wholeClusters || virtualWorkspace.caller.scope.copy) throw notServed(path);
  // A server's health and metrics tell of all its workspaces.
  if (!path.includes('openid') && !workspace.hasOwnServer) throw notServed(path);

  context.workspace = workspace;
  const target = query.size > 0 ? `${path}?${query.toString()}` : path;
  const reply = await workspace.readNonResource(target, { accept: headers.accept, 'audit-id': id }, signal);
  // A failed check is a 500 whose text is the answer.
  if (reply.code !== 200 && reply.code !== 500) await readReply(workspace.name, reply);
  await relay(context, workspace.name, reply.code, { 'content-type': reply.headers['content-type'] }, streamOf(reply));
}
