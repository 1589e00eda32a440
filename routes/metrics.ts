import { isOperator } from '../auth/caller.ts';
import { forbidden } from '../lib/kube/errors.ts';
import type { RequestContext } from './request-context.ts';

export const metricsPath = '/metrics';

/** Metrics in Prometheus' text format. */
export interface MetricsPage {
  contentType: string;
  text: string;
}

/** Metrics cover every tenant, so they need an operator's token or the right that an API server asks for. */
export async function metrics(
  { services, caller, response, signal }: RequestContext,
  scrape: (signal: AbortSignal) => Promise<MetricsPage>,
): Promise<void> {
  if (!isOperator(caller) && !(await services.registry.admission.mayGet(metricsPath, caller, signal))) {
    throw forbidden(
      `metrics need a token for / with no other confinement, or the right to get ${metricsPath} in the kubeconfig's current context`,
    );
  }
  const { contentType, text } = await scrape(signal);
  response.send(200, { 'content-type': contentType }, Buffer.from(text));
}
