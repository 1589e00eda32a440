/** What the relay keeps between reviews: the providers' webhooks, the connections to them, and each sender's quota. */
import type { Settings } from '../../config/schema.ts';
import { type Clock, Lifetime, within } from '../../lib/async/clock.ts';
import type { Live } from '../../lib/async/live.ts';
import { forbidden } from '../../lib/kube/errors.ts';
import type { RelayTarget } from '../../lib/kube/relay-url.ts';
import { StatusError } from '../../lib/kube/status.ts';
import { hasSyncedOrFailed, type InformerState } from '../../upstream/informer.ts';
import { asUnavailable, type Upstream, upstreamKey } from '../../upstream/upstream.ts';
import { WebhookClient } from '../../upstream/webhook.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import type { Registry } from '../../workspaces/registry.ts';
import { type AnyBackend, openRoot } from '../../workspaces/virtual/definitions.ts';
import type { Webhook } from '../../workspaces/webhooks/shapes.ts';
import { followWebhookSources, type WebhookSource } from '../../workspaces/webhooks/sources.ts';
import { ReviewQuota } from './quota.ts';

export interface RelayOptions {
  settings: Settings;
  /** Follows the exports of the relay's backend. */
  registry: Registry;
  /** The cluster that runs operators' Pods, if that is not home. */
  podCluster: Upstream | undefined;
  clock: Clock;
  signal: AbortSignal;
}

/** One webhook as its provider has it now. */
export interface RelayedWebhook {
  provider: Workspace;
  exportName: string;
  webhook: Webhook;
  /** Those of its configuration. */
  annotations: Readonly<Record<string, string>>;
  /** The cluster that has its Service, if the gateway knows one. */
  cluster: Upstream | undefined;
}

type Sources = Live<InformerState<WebhookSource>>;

/** As multiples of `maxBodyBytes`. An admission review has two objects, and a conversion review a page of a list. */
export const sizeFactors = { validating: 3, mutating: 3, conversion: 8 } as const;
const bytesUnderWayFactor = 16;

const firstListMs = 5000;
/** A copy can reach an API server just before its source reaches this replica. */
const newSourceMs = 500;

export class Relay {
  readonly client: WebhookClient;
  readonly quota: ReviewQuota;
  readonly registry: Registry;
  readonly #backend: AnyBackend;
  readonly #options: RelayOptions;
  /** By the provider's name in the settings. Each is followed from its first review on. */
  readonly #followed = new Map<string, { key: string; lifetime: Lifetime; sources: Sources }>();

  constructor(backend: AnyBackend, options: RelayOptions) {
    const { webhookServices, maxReviewsPerMember, maxBodyBytes } = options.settings;
    this.client = new WebhookClient(webhookServices);
    this.quota = new ReviewQuota(maxReviewsPerMember, bytesUnderWayFactor * maxBodyBytes);
    this.registry = options.registry;
    this.#backend = backend;
    this.#options = options;
    new Lifetime(options.signal).defer(() => this.client.close());
  }

  get isKcp(): boolean {
    return this.#backend.type === 'kcp';
  }

  /** Throws 403 if the settings do not allow the provider, and 404 if it has no such marked webhook. */
  async find(target: RelayTarget, signal: AbortSignal): Promise<RelayedWebhook> {
    const { clock, podCluster } = this.#options;
    const { name, provider } = await this.#allowedProvider(target.provider, signal);
    const sources = this.#sourcesOf(name, provider);
    await within(clock, firstListMs, sources, hasSyncedOrFailed, signal);
    if (!sources.value.objects) throw asUnavailable(provider.upstream, sources.value.failure ?? 'it does not answer');
    await within(clock, newSourceMs, sources, (state) => webhookIn(state, target) !== undefined, signal);
    const found = webhookIn(sources.value, target);
    if (!found) throw new StatusError(404, "The provider has no such webhook that is marked with an export's name.");
    const runsElsewhere = this.isKcp || (podCluster && provider.upstream === this.#backend.current);
    return { ...found, provider, cluster: runsElsewhere ? podCluster : provider.upstream };
  }

  /** Only names from the settings are looked up, never the one in the path, which may be a stranger's. */
  async #allowedProvider(wanted: string, signal: AbortSignal): Promise<{ name: string; provider: Workspace }> {
    let failure: StatusError | undefined;
    for (const name of this.#options.settings.webhookWorkspaces ?? ['']) {
      try {
        const provider = name
          ? await this.#backend.findWorkspace(name, signal)
          : (await openRoot(this.#backend, signal)).home;
        if (provider && (provider.id === wanted || provider.path === wanted)) return { name, provider };
      } catch (error) {
        if (!(error instanceof StatusError)) throw error;
        failure = error;
      }
    }
    throw failure ?? forbidden("the gateway's webhookWorkspaces setting does not list the workspace of this webhook");
  }

  #sourcesOf(name: string, { upstream }: Workspace): Sources {
    const key = upstreamKey(upstream);
    const known = this.#followed.get(name);
    if (known?.key === key) return known.sources;
    known?.lifetime.end();
    const lifetime = new Lifetime(this.#options.signal);
    const sources = followWebhookSources(upstream, { log: this.#backend.log, signal: lifetime.signal });
    this.#followed.set(name, { key, lifetime, sources });
    return sources;
  }
}

function webhookIn(
  { objects = [] }: InformerState<WebhookSource>,
  target: RelayTarget,
): Pick<RelayedWebhook, 'exportName' | 'webhook' | 'annotations'> | undefined {
  const source = objects.find(
    ({ type, configuration }) => type === target.type && configuration.metadata.name === target.configuration,
  );
  const webhook = source?.configuration.webhooks?.find(({ name }) => name === target.webhook);
  return (
    source &&
    webhook && { exportName: source.exportName, webhook, annotations: source.configuration.metadata.annotations ?? {} }
  );
}
