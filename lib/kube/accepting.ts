/** The APIBinding that accepts an export's claims on a tenant's behalf, without undoing what the tenant has decided. */
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { claimName, commonPart, formatResourceSelector, isSameClaim } from './claims.ts';
import { apiBindings } from './kcp.ts';
import type { AcceptableClaim, APIBinding, APIExport, PermissionClaim } from './kcp-shapes.ts';
import { apiVersionOf } from './resource.ts';
import { formatLabelSelector, requirementsOf } from './selectors.ts';
import { answersOf, asStored } from './v1alpha1.ts';

/**
 * On a binding: the claims as they were last offered to it, each as `<name>=<digest of its verbs and names>`. An answer
 * that differs from this, or is missing, is the tenant's own decision.
 */
const offeredAnnotation = 'wildgate.dev/offered-claims';

export interface Acceptance {
  /** A whole binding if there was none. Otherwise a merge patch, which holds for the version that was read. */
  binding: APIBinding;
  isChanged: boolean;
  /** The names of the claims that are accepted anew, or with other verbs or names. */
  accepted: string[];
  /** A sentence for each claim that stays rejected or narrowed. */
  kept: string[];
}

interface Options {
  /** The export's workspace, as a new binding is to name it. */
  path: string;
  /** The workspace's binding to this export, if it has one. */
  current: APIBinding | undefined;
  /** The names of all its bindings. */
  taken: readonly string[];
  /** Replaces the tenant's own answers too. */
  overwrite?: boolean;
}

const digest = (value: unknown): string => createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 8);
function stampOf(claim: PermissionClaim): string {
  const selected = claim.resourceSelector ? [formatResourceSelector(claim.resourceSelector)] : [];
  return `${claimName(claim)}=${digest([claim.verbs?.toSorted(), claim.resourceNames?.toSorted(), ...selected])}`;
}

/** Nothing tells which claims the author of such a binding saw, and chose not to answer. */
export const isHandWritten = ({ metadata }: APIBinding): boolean =>
  metadata.annotations?.[offeredAnnotation] === undefined;

export function accept(apiExport: APIExport, { path, current, taken, overwrite }: Options): Acceptance {
  const claims = apiExport.spec?.permissionClaims ?? [];
  const stored = current ? answersOf(current) : [];
  const lastOffered = current?.metadata.annotations?.[offeredAnnotation];
  const [before, stamps] = overwrite ? [[], []] : [stored, lastOffered?.split(',') ?? []];

  const answers = claims.flatMap((claim) => answerTo(claim, before, stamps) ?? []);
  // A decision outlasts its claim, since the next release may claim the resource again.
  const outlasting = before.filter(
    (answer) =>
      !claims.some((claim) => claimName(claim) === claimName(answer)) &&
      (answer.state !== 'Accepted' || !answer.selector?.matchAll || !stamps.includes(stampOf(answer))),
  );
  const permissionClaims = [...answers, ...outlasting];
  const isNew = (answer: AcceptableClaim): boolean =>
    !stored.some((other) => isDeepStrictEqual(essenceOf(other), essenceOf(answer)));
  const offered = claims.map(stampOf).join();
  const annotations = { [offeredAnnotation]: offered };

  const { name } = apiExport.metadata;
  const binding = current
    ? {
        metadata: { name: current.metadata.name, resourceVersion: current.metadata.resourceVersion, annotations },
        spec: { permissionClaims: permissionClaims.map(asStored) },
      }
    : {
        apiVersion: apiVersionOf(apiBindings),
        kind: 'APIBinding',
        metadata: { name: taken.includes(name) ? `${name.slice(0, 244)}-${digest(path)}` : name, annotations },
        spec: { reference: { export: { path, name } }, permissionClaims: permissionClaims.map(asStored) },
      };
  return {
    binding,
    isChanged: lastOffered !== offered || permissionClaims.length !== stored.length || permissionClaims.some(isNew),
    accepted: answers.filter((answer) => answer.state === 'Accepted' && isNew(answer)).map(claimName),
    kept: claims.flatMap((claim) => describeKept(claim, answers) ?? []),
  };
}

const essenceOf = (answer: AcceptableClaim): unknown[] => [
  stampOf(answer),
  answer.identityHash ?? '',
  answer.state,
  answer.selector,
];

function answerTo(
  claim: PermissionClaim,
  before: readonly AcceptableClaim[],
  stamps: readonly string[],
): AcceptableClaim | undefined {
  const { defaultSelector, ...asked } = claim;
  const answerFor = (resource: string): AcceptableClaim | undefined =>
    before.find((answer) => claimName(answer) === claimName({ ...claim, resource }));
  const wasOffered = (resource: string): boolean =>
    stamps.some((stamp) => stamp.startsWith(`${claimName({ ...claim, resource })}=`));

  const own = before.find((answer) => isSameClaim(answer, claim)) ?? answerFor(claim.resource);
  if (own && !stamps.includes(stampOf(own))) return { ...own, identityHash: claim.identityHash };
  if (own) return { ...asked, state: own.state, selector: own.selector };

  // What the tenant decided for `pods` also holds for a new claim on `pods/eviction`.
  const [resource = ''] = claim.resource.split('/');
  const parent = answerFor(resource);
  if (wasOffered(claim.resource) || (!parent && wasOffered(resource))) return undefined;
  if (!parent) return { ...asked, state: 'Accepted', selector: defaultSelector ?? { matchAll: true } };
  const limited = stamps.includes(stampOf(parent)) ? asked : withinAnswer(asked, parent);
  if (!limited) return undefined;
  const selector = parent.selector?.matchAll ? (defaultSelector ?? parent.selector) : parent.selector;
  return { ...limited, state: parent.state, selector };
}

/** Even `get` on these opens a connection, so it is more than reading. */
const connecting = /\/(exec|attach|portforward|proxy)$/;

/** What is left of a subresource's claim under the tenant's own answer for its resource, if anything. */
function withinAnswer(claim: PermissionClaim, parent: AcceptableClaim): PermissionClaim | undefined {
  const mayCreate = parent.verbs?.some((verb) => verb === '*' || verb === 'create');
  if (connecting.test(claim.resource) && !mayCreate) return undefined;
  const common = commonPart(claim, parent);
  const isEmpty = [common.verbs, common.resourceNames, common.resourceSelector].some((part) => part?.length === 0);
  return isEmpty ? undefined : common;
}

function describeKept(claim: PermissionClaim, answers: readonly AcceptableClaim[]): string | undefined {
  const answer = answers.find((each) => isSameClaim(each, claim));
  if (answer?.state !== 'Accepted') return `${claimName(claim)} stays ${answer ? 'rejected' : 'unanswered'}`;
  const { verbs = [], resourceNames, resourceSelector = [] } = commonPart(claim, answer);
  const labels = formatLabelSelector(requirementsOf(answer.selector ?? {}));
  const limits = [
    !verbs.includes('*') && claim.verbs?.some((verb) => !verbs.includes(verb)) && `the verbs [${verbs.join(', ')}]`,
    resourceNames?.length !== claim.resourceNames?.length && `the names [${resourceNames?.join(', ')}]`,
    answer.resourceSelector &&
      !isDeepStrictEqual(answer.resourceSelector, claim.resourceSelector) &&
      `the objects [${formatResourceSelector(resourceSelector)}]`,
    labels && `the labels ${labels}`,
  ].filter(Boolean);
  return limits.length > 0 ? `${claimName(claim)} stays limited to ${limits.join(' and ')}` : undefined;
}
