/** What the admission and the conversion relay have in common. */
import type { JsonNode, ReadonlyJson } from '../../lib/codec/json.ts';
import { clusterAnnotation, pathAnnotation } from '../../lib/kube/item.ts';
import { parseApiVersion, type WorkspaceId } from '../../lib/kube/resource.ts';
import type { ReviewContext } from '../../views/flat/admission-object.ts';
import type { Shape } from '../../views/flat/object.ts';
import type { FlatRules } from '../../views/flat/rules.ts';
import { FlatScopes } from '../../views/flat-scopes.ts';
import type { Endpoint } from '../../workspaces/virtual/definitions.ts';
import type { VirtualWorkspaceClient } from '../../workspaces/virtual-workspace-client.ts';

/** `skipped`: allowed without a call. `refused`: the gateway answered 4xx. `failed`: it answered 5xx. */
export type Outcome = 'allowed' | 'denied' | 'converted' | 'skipped' | 'refused' | 'failed';

/** The fields of a review's audit line, filled in as they become known. */
export interface ReviewDetails {
  /** The webhook's export. It is for the console, and is not logged. */
  endpoint?: Endpoint;
  workspace?: WorkspaceId;
  operation?: string;
  resource?: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  user?: string;
  dryRun?: boolean;
}

/** One review whose path has been verified, and whose webhook has been found. */
export interface Exchange {
  /** A member's id, or `kcpSender`. Missing on the unsigned path. */
  sender: WorkspaceId | undefined;
  body: ReadonlyJson;
  /** The webhook's export, with the gateway's own rights. */
  virtualWorkspace: VirtualWorkspaceClient;
  flatRules: FlatRules;
  isKcp: boolean;
  details: ReviewDetails;
  signal: AbortSignal;
  /** Counts the review against a workspace that only its body names. */
  countAgainst(workspace: WorkspaceId): void;
  /** Calls the webhook that serves `workspace`, and passes its answer through `restore`. Any failure of either is a 502. */
  call(
    workspace: WorkspaceId,
    review: JsonNode,
    restore: (answer: JsonNode) => JsonNode | Promise<JsonNode>,
  ): Promise<JsonNode>;
}

export interface Verdict {
  outcome: Outcome;
  answer: JsonNode;
  reason?: string;
}

export const reviewContext = (
  { virtualWorkspace, flatRules, isKcp }: Exchange,
  workspace: WorkspaceId,
  shape: Shape,
): ReviewContext => ({
  workspace,
  shape,
  scope: new FlatScopes(virtualWorkspace, flatRules).forWorkspace(workspace),
  isFlat: virtualWorkspace.baseline.mode !== 'each',
  annotations: isKcp ? [clusterAnnotation] : [clusterAnnotation, pathAnnotation],
});

/** Whether the object says that it is of this kind, in any version. */
export const isOfKind = (object: ReadonlyJson, { group, kind }: { group: string; kind: string }): boolean =>
  object.get('kind')?.text() === kind && parseApiVersion(object.get('apiVersion')?.text() ?? '').group === group;
