/** The labels, annotations and names by which the objects from `wildgate publish` tell the gateway what they are for. */
import { z } from 'zod';

/** On a webhook configuration, an admission policy or its binding: the APIExport beside it, whose tenants it applies to. */
export const exportLabel = 'wildgate.dev/export';

/** With the value `true`, on what the gateway has copied from an object with `exportLabel`. A copy is never a source. */
export const copyLabel = 'wildgate.dev/copy';

/** On a ValidatingWebhookConfiguration with no rules. Each of its webhooks, named like a CRD, is that kind's converter. */
export const conversionLabel = 'wildgate.dev/conversion';

/**
 * On kcp, a marked webhook has this condition so that kcp never calls it directly, with names that the operator does not
 * know. The gateway keeps a copy without it, which calls the relay.
 */
export const relayOnlyCondition = { name: 'wildgate.dev/relay-only', expression: 'false' } as const;

/** On an APIExport: the view that its operator uses, `flat` or `each`. Webhooks are shown that view's names. */
export const modeAnnotation = 'wildgate.dev/mode';

/** On an APIExport: the name of a built-in flat profile that applies to it. */
export const profileAnnotation = 'wildgate.dev/flat-profile';

/** On an APIExport: a JSON list of `ExpectedKind`. */
export const expectedKindsAnnotation = 'wildgate.dev/expected-kinds';

export const expectedKindShape = z.object({
  group: z.string(),
  version: z.string(),
  resource: z.string(),
  kind: z.string(),
  namespaced: z.boolean(),
});

/** A kind that the operator reads though no workspace may have it. It is then discovered, and its lists are empty. */
export type ExpectedKind = z.infer<typeof expectedKindShape>;

/** The key in an admission review's `userInfo.extra` that names the workspace. An access review with it goes there. */
export const workspaceExtra = 'wildgate.dev/workspace';

/** A service-account token whose audience is this and then a path, such as `/flat`, gets that virtual workspace and view. */
export const audiencePrefix = 'wildgate:';

/** On a ConfigMap or a Secret in a home namespace, with any value: copies of the operator do not read it. */
export const privateLabel = 'wildgate.dev/private';

/** A Pod with this verb on `apiexports/content`, and not that of its request, is served home alone. */
export const homeOnlyVerb = 'discover';

/** Who a service account is in home, when its Pods run in another cluster. */
export const podUser = (namespace: string, name: string): string => `wildgate:pod:${namespace}:${name}`;

/** On the ClusterRole that the gateway's account needs in each tenant of a fleet. Nothing binds it in home. */
export const forMembersLabel = 'wildgate.dev/for-members';

/** On that ClusterRole: a JSON list of the RBAC subjects that it is bound to in each tenant. */
export const subjectsAnnotation = 'wildgate.dev/subjects';

/** On kcp, in each provider's workspace: its holder is the replica that writes the copies of the webhooks there. */
export const webhookLease = { namespace: 'default', name: 'wildgate-webhooks' } as const;
