import { JsonNode } from '../../lib/codec/json.ts';
import { applyPatch, PatchError } from '../../lib/codec/json-patch.ts';
import { type Body, mediaTypes } from '../../lib/kube/body.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, getRequest } from '../../lib/kube/resource.ts';
import { hasCode, StatusError } from '../../lib/kube/status.ts';
import { jsonStruct, type Struct } from '../../lib/kube/struct.ts';
import { objectOf } from '../../workspaces/grants/guarded-write.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import type { FlatScope } from '../flat/scope.ts';
import { toFlat } from '../flat/translate.ts';

export interface FlatWrite {
  /** In flat names. */
  original: ApiRequest;
  /** In the workspace's own names. */
  request: ApiRequest;
  kind: Kind;
  workspace: WorkspaceClient;
  scope: FlatScope;
  /** Puts a refusal by the workspace into flat names. */
  translateRefusal(refusal: StatusError): StatusError;
}

/** An API server's own limit on what a patch may copy. */
const maxCopiedBytes = 3 * 2 ** 20;

/** A write that has not been sent yet. It reads the stored object at most once, and only when asked. */
export class PendingWrite {
  readonly write: FlatWrite;
  /** In flat names. */
  readonly body: Body;
  readonly #signal: AbortSignal;
  #stored: Promise<JsonNode | undefined> | undefined;

  constructor(write: FlatWrite, body: Body, signal: AbortSignal) {
    this.write = write;
    this.body = body;
    this.#signal = signal;
  }

  /** Whether this is a JSON patch that changes something at a pointer that matches. */
  patches(pointers: RegExp): boolean {
    const operations = this.body.format === 'json-patch' ? this.body.node.items() : [];
    return operations.some(
      (operation) => operation.get('op')?.text() !== 'test' && pointers.test(operation.get('path')?.text() ?? ''),
    );
  }

  /**
   * What the client means to store, in flat names: its body, which is partial in a patch. A JSON patch tells too little,
   * so it is applied to the object, if it changes something at one of `pointers`.
   */
  async meant(pointers: RegExp): Promise<Struct | undefined> {
    const { body } = this;
    if (body.format !== 'json-patch') return body.object;
    const stored = this.patches(pointers) ? await this.stored() : undefined;
    if (!stored) return undefined;
    const { kind, workspace, scope } = this.write;
    try {
      return jsonStruct(applyPatch(toFlat(stored, { kind }, workspace.id, scope), body.node, maxCopiedBytes));
    } catch (error) {
      // The workspace refuses such a patch too, in its own words.
      if (error instanceof PatchError) return undefined;
      throw error;
    }
  }

  /** The object as the workspace has it now, if it does and the caller may know. */
  stored(): Promise<JsonNode | undefined> {
    this.#stored ??= this.#read();
    return this.#stored;
  }

  /** The object as the workspace would store it. Throws if the workspace would refuse the write. */
  dryRun(): Promise<JsonNode> {
    return this.#try(this.write.request).catch((error: unknown) => {
      throw error instanceof StatusError ? this.write.translateRefusal(error) : error;
    });
  }

  async #read(): Promise<JsonNode | undefined> {
    const { request, workspace } = this.write;
    if (request.verb === 'create') return undefined;
    try {
      return await workspace.send(getRequest(request), this.#signal).then(objectOf, (error: unknown) => {
        if (!hasCode(error, 403) || request.verb !== 'patch') throw error;
        // A caller may be allowed to patch and not to get. An empty patch answers with the object too.
        const headers = { 'content-type': mediaTypes.mergePatch };
        return this.#try({ ...request, query: new URLSearchParams(), headers, body: JsonNode.of({}).bytes() });
      });
    } catch (error) {
      if (hasCode(error, 403, 404)) return undefined;
      throw error;
    }
  }

  async #try(request: ApiRequest): Promise<JsonNode> {
    const query = new URLSearchParams(request.query);
    query.set('dryRun', 'All');
    const headers = { ...request.headers, accept: mediaTypes.json };
    return objectOf(await this.write.workspace.send({ ...request, query, headers }, this.#signal));
  }
}
