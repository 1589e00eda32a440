/** Validating and mutating webhook configurations. An API server has checked these shapes, and filled in the defaults. */
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { LabelRequirement } from '../../lib/kube/selectors.ts';
import type { WebhookClientConfig } from '../../upstream/webhook.ts';

const admissionRegistration = { group: 'admissionregistration.k8s.io', version: 'v1' } as const;

export const configurationResources = {
  validating: { ...admissionRegistration, resource: 'validatingwebhookconfigurations' },
  mutating: { ...admissionRegistration, resource: 'mutatingwebhookconfigurations' },
} as const;

export type { WebhookClientConfig };

export interface WebhookRule {
  operations?: string[];
  apiGroups?: string[];
  apiVersions?: string[];
  resources?: string[];
  scope?: string;
}

export interface WebhookSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: LabelRequirement[];
}

export interface Webhook {
  name: string;
  clientConfig: WebhookClientConfig;
  rules?: WebhookRule[];
  failurePolicy?: 'Fail' | 'Ignore';
  matchPolicy?: 'Exact' | 'Equivalent';
  namespaceSelector?: WebhookSelector;
  objectSelector?: WebhookSelector;
  matchConditions?: { name: string; expression: string }[];
  sideEffects?: string;
  timeoutSeconds?: number;
  admissionReviewVersions?: string[];
  /** Only on a mutating webhook. */
  reinvocationPolicy?: 'Never' | 'IfNeeded';
}

export interface WebhookConfiguration extends KubeObject {
  webhooks?: Webhook[];
}
