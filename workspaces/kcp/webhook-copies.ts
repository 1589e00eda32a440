/** Keeps, beside each of a provider's sources, the copy that kcp calls. It sends the reviews to the relay. */
import { aborted, type Clock, Lifetime, sleep } from '../../lib/async/clock.ts';
import { combine, derive, forEachKey, type Live, LiveValue, until } from '../../lib/async/live.ts';
import { backoff, failureLog } from '../../lib/async/retry.ts';
import { webhookLease } from '../../lib/kube/published.ts';
import { apiVersionOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { whileLeading } from '../lease.ts';
import type { Workspace } from '../membership.ts';
import { kcpCopies, type RelayAddress } from '../webhooks/copies.ts';
import {
  followMarked,
  isCarrier,
  isCopy,
  type MarkedCollection,
  markedKinds,
  type MarkedObject,
} from '../webhooks/marked.ts';
import type { AdmissionType } from '../webhooks/narrow.ts';
import { deleteCopy, writeCopy } from '../webhooks/write-copy.ts';
import type { KcpBackend } from './backend.ts';

export interface WebhookCopiesOptions {
  /** The ids or paths of the workspaces whose webhooks are relayed. */
  providers: readonly string[];
  relay: Live<RelayAddress>;
  /** How often a provider is looked up again. */
  recheckMs: number;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

const types = ['mutating', 'validating'] as const;
/** The right to read a provider's webhooks comes with `wildgate publish`, and `wildgate bind` waits for the copies. */
const forbiddenRetryMs = 5000;

/** Never rejects. Resolves after `signal` aborts and the Leases are released. */
export async function keepWebhookCopies(backend: KcpBackend, options: WebhookCopiesOptions): Promise<void> {
  const { providers, recheckMs, clock, log, signal } = options;
  // By id, because two names may mean one workspace, and a path gets a new id when its workspace is made again.
  const found = new LiveValue<ReadonlyMap<string, Workspace>>(new Map());
  const ids = derive(found, (byName) => Array.from(byName.values(), ({ id }) => id));
  const running = forEachKey(
    ids,
    (id, following) =>
      keepProvider([...found.value.values()].find((each) => each.id === id) as Workspace, {
        ...options,
        signal: following,
      }),
    signal,
  );

  async function follow(name: string): Promise<void> {
    const failures = failureLog((reason) => log.warn({ workspace: name, reason }, 'cannot look up a webhook provider'));
    for (let retries = 0; !signal.aborted; ) {
      try {
        const workspace = await backend.findWorkspace(name, signal);
        if (!workspace) throw new Error('it does not exist, or the gateway may not enter it');
        found.set(new Map(found.value).set(name, workspace));
        failures.recovered();
        retries = 0;
        await sleep(clock, recheckMs, signal);
      } catch (error) {
        if (!signal.aborted) failures.failed(error);
        await sleep(clock, backoff(retries++), signal);
      }
    }
  }

  await Promise.all(providers.map(follow));
  await Promise.all(running.value.values());
}

/** Replicas may differ in their URL or CA, so only the holder of a Lease writes. A provider with no webhooks gets no Lease. */
async function keepProvider(provider: Workspace, options: WebhookCopiesOptions): Promise<void> {
  const following = { recheckMs: Math.min(options.recheckMs, forbiddenRetryMs), signal: options.signal };
  const collections = types.map((type) => ({ type, marked: followMarked(provider.upstream, type, following) }));
  const hasWebhooks = combine(
    collections.map(({ marked }) => marked),
    () => collections.some(({ marked }) => marked.value.objects?.some((object) => !isCarrier(object))),
  );
  if (!(await until(hasWebhooks, Boolean, options.signal))) return;
  const holder = `the webhook installer of ${provider.path ?? provider.id}`;
  await whileLeading({ ...options, lease: webhookLease, holder, home: () => provider.upstream }, (term) => {
    for (const { type, marked } of collections) void keepType(provider, type, marked, { ...options, signal: term });
  });
}

async function keepType(
  provider: Workspace,
  type: AdmissionType,
  marked: MarkedCollection,
  { relay, recheckMs, clock, log, signal }: WebhookCopiesOptions,
): Promise<void> {
  const failures = failureLog((reason) =>
    log.warn(
      { workspace: provider.id, type, reason },
      'cannot keep the copy of a webhook configuration, and will retry',
    ),
  );
  for (let retries = 0; !signal.aborted; await sleep(clock, backoff(retries), signal)) {
    const [objects, address] = [marked.value.objects, relay.value];
    const untilChange = new Lifetime(signal)
      .endWhen(marked, (state) => state.objects !== objects)
      .endWhen(relay, (next) => next !== address);
    const errors = objects && !marked.value.failure ? await reconcile(provider, type, objects, address, signal) : [];
    // A conflict only means that the watch was behind.
    const error = errors.find((each) => !hasCode(each, 409));
    if (error !== undefined && !signal.aborted) failures.failed(error);
    else failures.recovered();
    retries = errors.length > 0 ? retries + 1 : 0;
    await aborted(untilChange.endAfter(clock, errors.length > 0 ? 0 : recheckMs).signal);
  }
}

/** Returns the errors, so that one copy that is refused holds up no other. */
async function reconcile(
  { id, upstream }: Workspace,
  type: AdmissionType,
  objects: readonly MarkedObject[],
  relay: RelayAddress,
  signal: AbortSignal,
): Promise<unknown[]> {
  const place = { upstream, type, signal };
  const { kind } = markedKinds[type];
  // With its source as its owner, kcp removes a copy also while no gateway runs.
  const wanted = objects
    .filter((object) => !isCopy(object))
    .flatMap((source) => {
      const { name, uid } = source.metadata;
      const ownerReferences = [{ apiVersion: apiVersionOf(markedKinds[type]), kind, name, uid }];
      const copies = kcpCopies(type, [source], { relay, provider: id });
      return copies.map((copy) => ({ ...copy, metadata: { ...copy.metadata, ownerReferences } }));
    });
  const unwanted = objects.filter(
    (object) => isCopy(object) && !wanted.some(({ metadata }) => metadata.name === object.metadata.name),
  );
  const results = await Promise.allSettled([
    ...unwanted.map((copy) => deleteCopy(place, copy)),
    ...wanted.map(async (copy) => {
      if (!(await writeCopy(place, copy, objects)))
        throw new Error(`${kind} ${copy.metadata.name} was not made by wildgate. Delete or rename it.`);
    }),
  ]);
  return results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : []));
}
