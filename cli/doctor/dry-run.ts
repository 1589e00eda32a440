/**
 * Makes an API server call its webhooks, by dry-run writes. The doctor never calls a webhook itself: tenants control
 * the addresses, and only the API server's network path to them matters.
 */
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { apiVersionOf, resourceName } from '../../lib/kube/resource.ts';
import { formatLabelSelector, type LabelSelector, matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { DoctorClient } from './client.ts';
import { minimalValue, type Schema } from './schema.ts';

export interface DryRun {
  kind: Kind;
  operation: 'CREATE' | 'UPDATE';
  /** Unused for a cluster-scoped kind. */
  namespace: string;
  selector?: LabelSelector;
  schema?: Schema;
}

/** The write `passed` admission, there was `no object` to try it on, or the API server refused it. */
export type DryRunOutcome = 'passed' | 'no object' | StatusError;

export const verbs = { CREATE: 'create', UPDATE: 'patch' };

const name = 'wildgate-doctor';
const labels = { app: name };
const pod = { containers: [{ name, image: name }] };
const workload = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };

/** Minimal specs for common kinds that are invalid when empty, because validating webhooks see only valid objects. */
const specs = new Map<string, object>([
  ['pods', pod],
  ['services', { clusterIP: 'None' }],
  ['deployments.apps', workload],
  ['statefulsets.apps', workload],
  ['daemonsets.apps', workload],
  ['jobs.batch', { template: { spec: { ...pod, restartPolicy: 'Never' } } }],
  ['ingresses.networking.k8s.io', { defaultBackend: { service: { name, port: { number: 80 } } } }],
]);

export async function sendDryRun(client: DoctorClient, dryRun: DryRun): Promise<DryRunOutcome> {
  const { kind, operation, selector = {} } = dryRun;
  if (!kind.verbs.includes(verbs[operation])) return 'no object';
  const collection = { ...kind, namespace: kind.namespaced ? dryRun.namespace : undefined };
  const requirements = requirementsOf(selector);
  const create = async (body: object): Promise<DryRunOutcome> => {
    const refusal = await client.dryRun('POST', collection, {
      ...body,
      apiVersion: apiVersionOf(kind),
      kind: kind.kind,
    });
    // The API server detects a name conflict only after admission, so AlreadyExists counts as passed.
    return !refusal || refusal.status.reason === 'AlreadyExists' ? 'passed' : refusal;
  };

  let outcome: DryRunOutcome = 'no object';
  if (operation === 'CREATE' && matchesLabels(requirements, selector.matchLabels ?? {})) {
    const spec = specs.get(resourceName(kind));
    const content = spec ? { spec } : (minimalValue(dryRun.schema) as object);
    outcome = await create({ ...content, metadata: { name, labels: selector.matchLabels } });
    if (outcome === 'passed' || (outcome !== 'no object' && outcome.code !== 422)) return outcome;
  }

  const stored = await client
    .first<KubeObject>(collection, { labelSelector: formatLabelSelector(requirements) })
    .catch((error: unknown) => (error instanceof StatusError ? error : Promise.reject(error)));
  if (!stored || stored instanceof StatusError) return stored ?? outcome;
  const { metadata } = stored;
  if (operation === 'CREATE') return create({ ...stored, metadata: { name: metadata.name, labels: metadata.labels } });
  return (await client.dryRun('PATCH', { ...collection, name: metadata.name }, {})) ?? 'passed';
}
