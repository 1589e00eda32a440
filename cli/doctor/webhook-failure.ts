/** Findings about webhooks, from an API server's refusal or from the state of their Service. */
import type { ClientConfig } from '../../lib/kube/kcp.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { Visit } from './visit.ts';
import { said, shellWord } from './wording.ts';

export interface AdmissionWebhook {
  name: string;
  /** The object that holds it, if that could be read. */
  configuration?: { resource: string; name: string };
  failurePolicy?: string;
}

const services = { group: '', version: 'v1', resource: 'services' };
const serviceEndpoints = { group: 'discovery.k8s.io', version: 'v1', resource: 'endpointslices' };

/** The admission webhook that a refusal blames, and why. Its own denial is none: that proves it reachable. */
export function admissionFailure(outcome: unknown): { name: string; why: string } | undefined {
  const [, name, why] = failureIn(
    outcome,
    /^Internal error occurred: failed calling webhook "(.+?)": (?:failed to call webhook: )?(.*)/s,
  );
  return name === undefined || why === undefined ? undefined : { name, why };
}

export const conversionFailure = (outcome: unknown): string | undefined =>
  failureIn(outcome, /conversion webhook for .+? failed: (.*)/s)[1];

const failureIn = (outcome: unknown, pattern: RegExp): (string | undefined)[] =>
  (outcome instanceof StatusError && outcome.code >= 429 && pattern.exec(outcome.message)) || [];

/** Why the Service behind a webhook can take no call, if that is certain. */
export async function whyNoService(visit: Visit, { service }: ClientConfig = {}): Promise<string | undefined> {
  if (!service) return undefined;
  const { namespace, name } = service;
  return visit.check('the Services of webhooks', async () => {
    const [found] = await visit.list<{ spec: { type?: string } }>(
      { ...services, namespace },
      { fieldSelector: `metadata.name=${name}` },
    );
    if (!found) return `its Service ${namespace}/${name} does not exist`;
    const slices = await visit.list<{ endpoints?: { conditions?: { ready?: boolean } }[] | null }>(
      { ...serviceEndpoints, namespace },
      { labelSelector: `kubernetes.io/service-name=${name}` },
    );
    const isReady = slices.some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
    return isReady || found.spec.type === 'ExternalName'
      ? undefined
      : `its Service ${namespace}/${name} has no ready endpoint`;
  });
}

const repair = (why: string): string =>
  /x509|tls:/.test(why)
    ? "Make its caBundle and its server's certificate match"
    : 'Start its server, or correct its address';

export function reportAdmission(visit: Visit, webhook: AdmissionWebhook, resource: GroupResource, why: string): void {
  const { name, configuration, failurePolicy } = webhook;
  const effect = failurePolicy === 'Ignore' ? 'skip it without a word' : 'fail';
  visit.report({
    code: 'admission-webhook-unreachable',
    object: `webhook ${name}`,
    cause: `Writes of ${resourceName(resource)} ${effect}, because the API server cannot call it: ${said(why)}`,
    fix: configuration
      ? `${repair(why)}. To do that, or to remove the webhook, run there:`
      : `${repair(why)}. It is in a webhook configuration of this workspace or, for an exported kind on kcp, of the export's workspace.`,
    snippet: configuration && `kubectl edit ${configuration.resource} ${shellWord(configuration.name)}`,
  });
}

export function reportConversion(visit: Visit, resource: GroupResource, why: string): void {
  visit.report({
    code: 'conversion-webhook-unreachable',
    object: `conversion webhook of ${resourceName(resource)}`,
    cause: `The kind is installed, but reads and writes that need another version than the stored one fail: ${said(why)}`,
    fix: `${repair(why)}. Its settings are in spec.conversion of the CRD or, for an exported kind, of the APIResourceSchema.`,
  });
}
