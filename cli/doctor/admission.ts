/** Tries each admission webhook of a workspace with a write that it would be asked about. */
import { isBuiltIn, namespaces } from '../../views/flat/built-in-kinds.ts';
import type { ClientConfig, Crd, KubeObject } from '../../lib/kube/kcp.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { isReview } from '../../lib/kube/resource.ts';
import { type LabelSelector, matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import type { Serving } from './kinds.ts';
import { crdOf, schemaOf } from './schema.ts';
import { type Outcome, runTrial, type Trial, verbs } from './trial.ts';
import type { Visit } from './visit.ts';
import { type AdmissionWebhook, admissionFailure, reportAdmission, whyNoService } from './webhook-failure.ts';
import { said } from './wording.ts';

interface WebhookRule {
  operations: string[];
  apiGroups: string[];
  resources: string[];
  scope?: string;
}

interface Webhook extends AdmissionWebhook {
  clientConfig: ClientConfig;
  rules?: WebhookRule[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  matchConditions?: unknown[];
}

const group = 'admissionregistration.k8s.io';
const configurations = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
const mostWebhooks = 64;
const trialsEach = 4;

export async function checkAdmission(member: Serving, crds: readonly Crd[]): Promise<void> {
  const { visit } = member;
  const webhooks = await listWebhooks(visit);
  if (webhooks.length > mostWebhooks) visit.note(`Only ${mostWebhooks} of its ${webhooks.length} webhooks were tried.`);
  await Promise.all(
    webhooks.slice(0, mostWebhooks).map(async (webhook) => {
      const doubt = await checkWebhook(member, webhook, webhooks, crds);
      if (doubt) visit.note(`Webhook ${webhook.name} is not proven to work: ${said(doubt)}`);
    }),
  );
}

async function listWebhooks(visit: Visit): Promise<Webhook[]> {
  const listed = configurations.map(async (resource) => {
    const objects = await visit.list<KubeObject & { webhooks?: Webhook[] }>({ group, version: 'v1', resource });
    return objects.flatMap(({ metadata: { name }, webhooks = [] }) =>
      webhooks.map((webhook) => ({ ...webhook, configuration: { resource, name } })),
    );
  });
  return (await Promise.all(listed)).flat();
}

/** Gives the reason why there is no verdict, if there is none. */
async function checkWebhook(
  { visit, kinds }: Serving,
  webhook: Webhook,
  all: readonly Webhook[],
  crds: readonly Crd[],
): Promise<string | undefined> {
  const guarded = kinds.find((kind) => webhook.rules?.some((rule) => covers(rule, kind, { subresources: true })));
  if (!guarded) return undefined;
  const noService = await whyNoService(visit, webhook.clientConfig);
  if (noService) {
    reportAdmission(visit, webhook, guarded, noService);
    return undefined;
  }
  if (webhook.failurePolicy === 'Ignore') return 'its failurePolicy is Ignore, so a dry run would hide a failure';

  let doubt = 'no create or update that the doctor can try would call it';
  for (const trial of await trialsOf(visit, webhook, kinds, crds)) {
    const outcome = await runTrial(visit, trial);
    const failure = admissionFailure(outcome);
    if (failure) {
      const blamed = [webhook, ...all].find(({ name }) => name === failure.name) ?? failure;
      reportAdmission(visit, blamed, trial.kind, failure.why);
      return blamed === webhook ? undefined : `webhook ${failure.name} fails first`;
    }
    if (outcome === 'passed' && webhook.matchConditions?.length)
      return 'its matchConditions may have passed over the dry run';
    if (hasAnswered(webhook, outcome)) return undefined;
    if (typeof outcome !== 'string') doubt = `a dry run was refused before it got there: ${outcome.message}`;
  }
  return doubt;
}

const hasAnswered = ({ name }: Webhook, outcome: Outcome): boolean =>
  typeof outcome === 'string' ? outcome === 'passed' : outcome.message.includes(`admission webhook "${name}" denied`);

async function trialsOf(
  visit: Visit,
  webhook: Webhook,
  kinds: readonly Kind[],
  crds: readonly Crd[],
): Promise<Trial[]> {
  const namespace = await namespaceFor(visit, webhook.namespaceSelector);
  const isSelective = requirementsOf(webhook.namespaceSelector ?? {}).length > 0;
  // An aggregated API server need not honour a dry run, and webhooks are never asked about webhooks.
  const triable = kinds.filter(
    (kind) =>
      (isBuiltIn(kind) || crdOf(crds, kind)) &&
      kind.group !== group &&
      !isReview(kind) &&
      (kind.namespaced ? namespace !== undefined : !(isSelective && kind.resource === namespaces.resource)),
  );
  const ranked = triable.toSorted((a, b) => Number(b.resource === 'configmaps') - Number(a.resource === 'configmaps'));
  return ranked
    .flatMap((kind) =>
      (['CREATE', 'UPDATE'] as const)
        .filter((operation) => kind.verbs.includes(verbs[operation]))
        .filter((operation) => webhook.rules?.some((rule) => has(rule.operations, operation) && covers(rule, kind)))
        .map((operation) => ({
          kind,
          operation,
          namespace: namespace ?? '',
          selector: webhook.objectSelector,
          schema: schemaOf(crdOf(crds, kind), kind.version),
        })),
    )
    .slice(0, trialsEach);
}

async function namespaceFor(visit: Visit, selector: LabelSelector = {}): Promise<string | undefined> {
  const requirements = requirementsOf(selector);
  if (requirements.length === 0) return 'default';
  const all = await visit.check('Namespaces', () => visit.list<KubeObject>({ ...namespaces, version: 'v1' }));
  return all?.find(({ metadata }) => !metadata.deletionTimestamp && matchesLabels(requirements, metadata.labels ?? {}))
    ?.metadata.name;
}

const has = (list: readonly string[], value: string): boolean => list.includes(value) || list.includes('*');

/** Versions play no part: by default a webhook is also asked about a resource's other versions. */
function covers(
  { apiGroups, resources, scope = '*' }: WebhookRule,
  kind: Kind,
  { subresources = false } = {},
): boolean {
  const named = resources.map((name) => (subresources ? name.replace(/\/.*/, '') : name.replace(/\/\*$/, '')));
  return (
    has(apiGroups, kind.group) && has(named, kind.resource) && has([scope], kind.namespaced ? 'Namespaced' : 'Cluster')
  );
}
