/** The client with which the playground sets up its workspaces. */
import { setTimeout as delay } from 'node:timers/promises';
import { systemClock } from '../../lib/async/clock.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { messageOf, StatusError } from '../../lib/kube/status.ts';
import { getJson, writeJson } from '../../upstream/calls.ts';
import { Server } from '../../upstream/server.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { NamedServerAccess } from './kubeconfig.ts';

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string };
}

const TIMEOUT_MS = 120_000;
const POLL_MS = 100;
const applyQuery = { fieldManager: 'wildgate-playground', force: 'true' };

/**
 * Retries each request for up to two minutes, as the workspace may still be starting. `signal` closes its connections.
 */
export class AdminClient {
  readonly #upstream: Upstream;
  readonly #signal: AbortSignal;

  constructor({ name, url, ca, token }: NamedServerAccess, signal: AbortSignal) {
    const { origin, pathname } = new URL(url);
    const basePath = pathname.replace(/\/$/, '');
    const server = new Server({ origin, basePath, ca, token }, { timeoutMs: TIMEOUT_MS });
    signal.addEventListener('abort', () => server.close());
    this.#upstream = { name, server, basePath, healthPath: '', clock: systemClock };
    this.#signal = signal;
  }

  /** A server-side apply, because the API server holds each create of a kind that is new to it for 2 s. */
  apply(manifest: Manifest): Promise<void> {
    return this.#retry(`apply ${manifest.kind} ${manifest.metadata.name}`, () => this.#apply(manifest, applyQuery));
  }

  /** Tries the manifest as a dry run until an admission webhook denies it, and gives that refusal. */
  async untilDenied(manifest: Manifest): Promise<string> {
    let refusal = '';
    await this.#retry(`have ${manifest.kind} ${manifest.metadata.name} refused`, async () => {
      refusal = await this.#apply(manifest, { ...applyQuery, dryRun: 'All' }).then(() => '', messageOf);
      return refusal.includes('denied the request');
    });
    return refusal;
  }

  /** Polls `path` until its response satisfies `isReady`. */
  until<T>(path: string, isReady: (answer: T) => boolean): Promise<void> {
    return this.#retry(`see ${path} become ready`, async () =>
      isReady(await getJson(this.#upstream, path, this.#signal)),
    );
  }

  #apply(manifest: Manifest, query: Record<string, string>): Promise<boolean> {
    const { apiVersion, kind, metadata } = manifest;
    const [version = '', group = ''] = apiVersion.split('/').reverse();
    const path = pathOf(
      { group, version, resource: `${kind.toLowerCase()}s`, ...metadata },
      new URLSearchParams(query),
    );
    const write = { method: 'PATCH', path, body: manifest, contentType: 'application/apply-patch+yaml' } as const;
    return writeJson(this.#upstream, write, this.#signal);
  }

  async #retry(action: string, attempt: () => Promise<boolean>): Promise<void> {
    const deadline = performance.now() + TIMEOUT_MS;
    let reason = '';
    while (performance.now() < deadline) {
      this.#signal.throwIfAborted();
      try {
        if (await attempt()) return;
        reason = 'time ran out';
      } catch (error) {
        reason = messageOf(error);
        if (error instanceof StatusError && (error.code === 400 || error.code === 422)) break;
      }
      await delay(POLL_MS);
    }
    throw new Error(`Could not ${action} in ${this.#upstream.name}: ${reason.replace(/\.$/, '')}.`);
  }
}
