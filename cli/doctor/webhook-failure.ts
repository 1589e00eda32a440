/** Recognizes and reports an unreachable webhook, from an API server's error or from the state of its Service. */
import type { ClientConfig } from '../../lib/kube/kcp-shapes.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { DoctorClient } from './client.ts';
import { relayFailure } from './relay-failure.ts';
import { asSentence, shellQuote } from './wording.ts';

export interface AdmissionWebhook {
  name: string;
  /** The webhook configuration that holds it, if that could be read. */
  configuration?: { resource: string; name: string };
  failurePolicy?: string;
}

const services = { group: '', version: 'v1', resource: 'services' };
const serviceEndpoints = { group: 'discovery.k8s.io', version: 'v1', resource: 'endpointslices' };

/**
 * The webhook that the API server could not call, and why. A webhook's denial is no failure: it proves it reachable.
 */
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

/** Why a webhook's Service cannot take calls: it is missing, or has no ready endpoint. Otherwise undefined. */
export async function serviceProblem(
  client: DoctorClient,
  { service }: ClientConfig = {},
): Promise<string | undefined> {
  if (!service) return undefined;
  const { namespace, name } = service;
  return client.check('the Services of webhooks', async () => {
    const [found] = await client.list<{ spec: { type?: string } }>(
      { ...services, namespace },
      { fieldSelector: `metadata.name=${name}` },
    );
    if (!found) return `its Service ${namespace}/${name} does not exist`;
    const slices = await client.list<{ endpoints?: { conditions?: { ready?: boolean } }[] | null }>(
      { ...serviceEndpoints, namespace },
      { labelSelector: `kubernetes.io/service-name=${name}` },
    );
    const isReady = slices.some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
    return isReady || found.spec.type === 'ExternalName'
      ? undefined
      : `its Service ${namespace}/${name} has no ready endpoint`;
  });
}

const fixFor = (why: string): string =>
  /x509|tls:/.test(why)
    ? "Make its caBundle and its server's certificate match"
    : 'Start its server, or correct its address';

export function reportAdmission(
  client: DoctorClient,
  webhook: AdmissionWebhook,
  resource: GroupResource,
  why: string,
): void {
  const { name, configuration, failurePolicy } = webhook;
  const effect = `Writes of ${resourceName(resource)} ${failurePolicy === 'Ignore' ? 'skip it without a word' : 'fail'}`;
  const object = `webhook ${name}`;
  const relayed = relayFailure(why, effect);
  if (relayed) return client.report({ ...relayed, object });
  client.report({
    code: 'admission-webhook-unreachable',
    object,
    cause: `${effect}, because the API server cannot call it: ${asSentence(why)}`,
    fix: configuration
      ? `${fixFor(why)}. To do that, or to remove the webhook, run there:`
      : `${fixFor(why)}. It is in a webhook configuration of this workspace or, for an exported kind on kcp, of the export's workspace.`,
    snippet: configuration && `kubectl edit ${configuration.resource} ${shellQuote(configuration.name)}`,
  });
}

export function reportConversion(client: DoctorClient, resource: GroupResource, why: string): void {
  const effect = 'The kind is installed, but reads and writes that need another version than the stored one fail';
  const object = `conversion webhook of ${resourceName(resource)}`;
  const relayed = relayFailure(why, effect);
  if (relayed) return client.report({ ...relayed, object });
  client.report({
    code: 'conversion-webhook-unreachable',
    object,
    cause: `${effect}: ${asSentence(why)}`,
    fix: `${fixFor(why)}. Its settings are in spec.conversion of the CRD or, for an exported kind, of the APIResourceSchema.`,
  });
}
