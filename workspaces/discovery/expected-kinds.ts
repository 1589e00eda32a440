/** Kinds that an export's operator reads though no workspace may have them. They are discovered, and their lists are empty. */
import { z } from 'zod';
import type { APIExport } from '../../lib/kube/kcp-shapes.ts';
import { findKind, type Kind, sameKindAndScope } from '../../lib/kube/kinds.ts';
import { expectedKindsAnnotation, expectedKindShape } from '../../lib/kube/published.ts';
import { type ApiRequest, sameResource } from '../../lib/kube/resource.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { type Grant, grantedPart, objectVerbs, readVerbs } from '../grants/grant.ts';

export interface ExpectedKinds {
  /** With the verbs that are claimed. */
  claimed: readonly Kind[];
  /** No member can grant these, so their lists stay empty, and their objects in members are forbidden. */
  unclaimed: readonly Kind[];
  /** Why the export's annotation is ignored. */
  warning?: string;
}

export const noExpectedKinds: ExpectedKinds = { claimed: [], unclaimed: [] };

const maxKinds = 1000;
const label = z.string().regex(/^[a-z]([-a-z0-9]*[a-z0-9])?$/, 'expected lower-case letters, digits and dashes');
const annotationShape = z
  .array(
    expectedKindShape.extend({
      group: z.string().regex(/^([a-z0-9][-a-z0-9.]*)?$/, 'expected an API group'),
      version: label,
      resource: label,
      kind: z.string().regex(/^[A-Za-z][-A-Za-z0-9]*$/, 'expected the name of a kind'),
    }),
  )
  .max(maxKinds);

/** Reads the export's annotation. `claims` is what a member that accepted every claim would grant. */
export function expectedKindsOf({ metadata }: APIExport, claims: Grant): ExpectedKinds {
  const text = metadata.annotations?.[expectedKindsAnnotation];
  if (text === undefined) return noExpectedKinds;
  try {
    const kinds = annotationShape
      .parse(JSON.parse(text))
      .map((kind): Kind => ({ ...kind, singular: kind.kind.toLowerCase(), verbs: objectVerbs, subresources: [] }));
    return {
      claimed: kinds.flatMap((kind) => grantedPart(kind, [claims])),
      unclaimed: kinds
        .filter((kind) => grantedPart(kind, [claims]).length === 0)
        .map((kind) => ({ ...kind, verbs: readVerbs })),
    };
  } catch (error) {
    const issue = error instanceof z.ZodError ? error.issues[0] : undefined;
    const cause = issue ? `${z.core.toDotPath(issue.path)} ${issue.message}`.trim() : messageOf(error);
    const warning = `The annotation ${expectedKindsAnnotation} of APIExport ${metadata.name} is ignored: ${cause}.`;
    return { ...noExpectedKinds, warning };
  }
}

/** The expected kinds that add to those that are really served. A real kind wins over the annotation's description. */
export function beyond(real: readonly Kind[], expected: readonly Kind[]): Kind[] {
  const added: Kind[] = [];
  for (const kind of expected) {
    const rivals = [...real, ...added].filter(
      (other) => other.group === kind.group && (other.resource === kind.resource || other.kind === kind.kind),
    );
    const agrees = rivals.every((other) => sameResource(other, kind) && sameKindAndScope(other, kind));
    if (agrees && !findKind(rivals, kind)) added.push(kind);
  }
  return added;
}

/** Whether the request is a list or a watch that gets an empty answer, though no member can grant it. */
export const isAlwaysEmpty = ({ unclaimed }: ExpectedKinds, request: ApiRequest): boolean =>
  (request.verb === 'list' || request.verb === 'watch') && findKind(unclaimed, request) !== undefined;

export const allExpected = ({ claimed, unclaimed }: ExpectedKinds): Kind[] => [...claimed, ...unclaimed];
