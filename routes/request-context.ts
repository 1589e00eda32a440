import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Caller } from '../auth/caller.ts';
import type { ApiRequest, Upgrade } from '../lib/kube/resource.ts';
import type { Operation } from '../lib/kube/url.ts';
import type { Plan, Translation, ViewContext } from '../views/view.ts';
import type { Address } from '../workspaces/virtual/address.ts';
import type { Coverage, VirtualWorkspaceClient } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { WatchProgress } from './activity.ts';
import type { Response } from './response.ts';
import type { RouteServices } from './services.ts';

declare module 'fastify' {
  interface FastifyRequest {
    context: RequestContext;
  }
}

/**
 * All that is known of one request. Each stage in `server/stages/` fills in its fields, so later stages may rely on
 * them. The audit stage also runs after a refusal, and reads this as a `Partial`.
 */
export class RequestContext implements ViewContext {
  /** Also the `Audit-Id` header of the answer. */
  readonly id: string;
  readonly services: RouteServices;
  readonly raw: IncomingMessage;
  readonly headers: IncomingHttpHeaders;
  /** The URL as it arrived. A tunnel overwrites the one in `raw`. */
  readonly url: string;
  /** Set if the client asks to switch protocols. */
  readonly upgrade: Upgrade | undefined;
  /** Aborts when the answer is complete, or the client has gone. */
  readonly signal: AbortSignal;
  readonly startedAt: number;
  response!: Response;

  /** From `authenticate`. `scope` replaces it by `withFullScope`'s, which can have another `callerKey`. */
  caller!: Caller;
  /** From `parse`. `scope` fills in what the URL leaves to the token. */
  address!: Address;
  /** From `parse`, and always in the client's names. `readBody` adds the headers and the body. */
  operation!: Operation;
  /** From `authorize`. */
  virtualWorkspace!: VirtualWorkspaceClient;
  /** From `limitStreams`: aborts with `signal` and, for a watch or a tunnel, when the token ends or the gateway stops. */
  closing!: AbortSignal;
  /** From `translateIn`, for a resource that the workspaces serve. */
  translation: Translation | undefined;
  /** From `resolve`: the workspaces that the view shows. */
  coverage!: Coverage;
  /** From `resolve`, for a resource that the workspaces serve. */
  plan: Plan | undefined;
  /** The one workspace that the request resolved to, if there is one. It is reported in `X-Kubernetes-Cluster`. */
  workspace: WorkspaceClient | undefined;
  /** From `answer`, for a watch. */
  progress: (() => WatchProgress) | undefined;

  constructor(id: string, raw: IncomingMessage, { signal, upgrade }: Transport, services: RouteServices) {
    this.id = id;
    this.services = services;
    this.raw = raw;
    this.headers = raw.headers;
    this.url = raw.url ?? '';
    this.upgrade = upgrade;
    this.signal = signal;
    this.startedAt = services.clock.now();
  }

  /** The operation's request, if it is for a resource. */
  get request(): ApiRequest | undefined {
    return this.operation.type === 'resource' ? this.operation.request : undefined;
  }
}

/** What the listener knows of a request's connection. */
export type Transport = Pick<RequestContext, 'signal' | 'upgrade'>;
