/** Tells whether the export's own admission refused a request, or something else, such as a tenant's guard. */
import type { APIBinding } from '../../lib/kube/kcp-shapes.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { exportNameOf, markedKinds, type MarkedObject } from '../../workspaces/webhooks/marked.ts';
import type { BindClient } from './client.ts';

const refuserPattern =
  /(?:admission|failed calling) webhook "(?<webhook>[^"]+)"|ValidatingAdmissionPolicy '(?<policy>[^']+)'|(?<converter>conversion webhook for) /;

/** Who an API server's error names first. What follows is that one's own text, and may name anything. */
export const refuserOf = (error: unknown): { webhook?: string; policy?: string; converter?: string } => ({
  ...refuserPattern.exec(messageOf(error))?.groups,
});

/** For the objects of a binding's kinds. The test is false for a name that the tenant uses too, since an error does not say which. */
export async function exportRefusalTest(
  tenant: Pick<BindClient, 'list'>,
  { metadata: { uid }, spec }: APIBinding,
  { onKcp, isProvider }: { onKcp: boolean; isProvider: boolean },
): Promise<(error: unknown) => boolean> {
  const { mutating, validating, policy: policyKind } = markedKinds;
  // What cannot be read cannot be told from the tenant's own.
  const [first, second, policies] = await Promise.all(
    [mutating, validating, policyKind].map((kind) =>
      tenant.list<MarkedObject>(kind).then(
        (all) => all ?? [],
        () => undefined,
      ),
    ),
  );
  const configurations = first && second && [...first, ...second];
  const isExports = (object: MarkedObject): boolean =>
    exportNameOf(object) === spec.reference?.export?.name &&
    (isProvider || (object.metadata.ownerReferences ?? []).some((owner) => owner.uid === uid));

  return (error) => {
    const { webhook, policy, converter } = refuserOf(error);
    if (!webhook && !policy) return converter !== undefined;
    const named = webhook
      ? configurations?.filter(({ webhooks }) => webhooks?.some(({ name }) => name === webhook))
      : policies?.filter(({ metadata }) => metadata.name === policy);
    // kcp takes from the provider's workspace what is not in the tenant's.
    return named !== undefined && (onKcp || named.length > 0) && named.every(isExports);
  };
}
