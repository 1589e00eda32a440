/** Asks a workspace for a review, and words the gateway's own answer to one. */
import { JsonNode } from '../../lib/codec/json.ts';
import { mediaTypes, openBody } from '../../lib/kube/body.ts';
import { type ApiRequest, apiVersionOf } from '../../lib/kube/resource.ts';
import { objectOf } from '../../workspaces/grants/guarded-write.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';

/** The review as it was asked, with a status. One that came as protobuf is answered without its spec. */
export function answerTo(request: ApiRequest, kind: string, status: unknown): JsonNode {
  const asked = openBody(request);
  const metadata = { namespace: request.namespace };
  const spec = asked?.format === 'json' ? asked.node.get('spec')?.value() : {};
  return JsonNode.of({ kind, apiVersion: apiVersionOf(request), metadata, spec, status });
}

/** Sends the same kind of review as `request` with another spec, and returns its status, whatever that holds. */
export async function askWith(
  workspace: WorkspaceClient,
  request: ApiRequest,
  spec: object,
  signal: AbortSignal,
): Promise<unknown> {
  const headers = { ...request.headers, accept: mediaTypes.json, 'content-type': mediaTypes.json };
  const answer = await workspace.send({ ...request, headers, body: Buffer.from(JSON.stringify({ spec })) }, signal);
  return objectOf(answer).get('status')?.value();
}
