/** A claim cannot name a namespace. These annotations of an APIExport say what its provider needs in only some. */
import { z } from 'zod';
import type { APIExport } from './kcp-shapes.ts';

/** JSON: `ClaimLimits`. The gateway grants no more of a claim than its limits allow. */
export const claimLimitsAnnotation = 'wildgate.dev/claim-limits';

/** The namespaces that `wildgate bind` makes sure of in each tenant, with commas between them. */
export const tenantNamespacesAnnotation = 'wildgate.dev/tenant-namespaces';

const texts = z.array(z.string());
const limitShape = z.strictObject({ verbs: texts, namespaces: texts.optional(), names: texts.optional() });
const limitsShape = z.record(z.string(), z.array(limitShape));

export type ClaimLimit = z.infer<typeof limitShape>;

/** By `claimName`. A request must be within one of its claim's limits. A claim that is not listed has none. */
export type ClaimLimits = z.infer<typeof limitsShape>;

/** Undefined if the annotation cannot be read. No claim is granted then. */
export function claimLimitsOf({ metadata }: APIExport): Map<string, ClaimLimit[]> | undefined {
  try {
    return new Map(
      Object.entries(limitsShape.parse(JSON.parse(metadata.annotations?.[claimLimitsAnnotation] ?? '{}'))),
    );
  } catch {
    return undefined;
  }
}
