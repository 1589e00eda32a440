/** Explains how a replay differs from its capture: a request that matches nothing, or a write that never came. */
import { distance } from 'fastest-levenshtein';
import { contentOf, differingNames } from './body-fields.ts';
import type { RecordedRequest } from './capture.ts';
import type { ReplayEntry } from './entry.ts';
import type { ObjectHistory } from './object-history.ts';
import type { Signature } from './signature.ts';

export interface RequestWithSignature {
  request: RecordedRequest;
  signature: Signature;
}

const shownDifferences = 10;
const shownCharacters = 200;

export const describeRequest = ({ method, url }: RecordedRequest): string => `${method} ${url}`;

/** Names the recorded request that is nearest to `sent`, and lists how the two differ. */
export function explainMismatch(sent: RequestWithSignature, recorded: readonly RequestWithSignature[]): string {
  const scored = recorded.map((candidate) => {
    const { resourceUrl, terms } = candidate.signature;
    const differences = differencesOf(terms, sent.signature.terms);
    const otherMethod = candidate.request.method !== sent.request.method;
    // Nearest first: another object of the resource, then another method on the same object, then another resource.
    const rank =
      (resourceUrl === sent.signature.resourceUrl ? 0 : 1) +
      (otherMethod ? 2 : 0) +
      (sameResource(candidate, sent) ? 0 : 4);
    return { candidate, differences, rank, editDistance: distance(resourceUrl, sent.signature.resourceUrl) };
  });
  const [nearest] = scored.sort(
    (a, b) => a.rank - b.rank || a.differences.length - b.differences.length || a.editDistance - b.editDistance,
  );
  const head = `${describeRequest(sent.request)} is not in the capture.`;
  if (!nearest) return `${head} Nothing is.`;
  const { candidate, differences } = nearest;
  if (differences.length === 0) return `${describeRequest(sent.request)} was sent more often than it was recorded.`;
  return withLines(`${head} The nearest is ${describeRequest(candidate.request)}`, differences);
}

export const explainOrder = (sent: RequestWithSignature, overtaken: RequestWithSignature): string =>
  withLines(
    `${describeRequest(sent.request)} came too early. The capture first has a write that sets the same fields:`,
    differencesOf(overtaken.signature.terms, sent.signature.terms),
  );

/** Describes a recorded write by what it changed. `refused` is the replay's last write to that object that failed. */
export function explainMissing(
  write: ReplayEntry,
  history: ObjectHistory | undefined,
  refused: RequestWithSignature | undefined,
): string {
  const [before, after] = [history?.before(write), history?.after(write)];
  const changes = after?.deleted ? [] : changesOf(before?.deleted ? undefined : before?.object, after?.object);
  const created = write.signature.target?.verb === 'create' && write.signature.object;
  const undone = write.requested ? ' (again, after the repeat of an earlier write had undone it)' : '';
  const head = withLines(describeRequest(write.request) + (created ? ` (${created.name})` : undone), changes);
  const { resourceUrl, key } = write.signature;
  if (refused?.signature.resourceUrl !== resourceUrl || refused.signature.key === key) return head;
  const instead = `${head}\n  This came instead, and was refused as out of date: ${describeRequest(refused.request)}`;
  return withLines(instead, differencesOf(write.signature.terms, refused.signature.terms));
}

/** Fields that the server sets, and so say nothing about the write. */
const setByServer = /^metadata\.(name|namespace|uid|generation|creationTimestamp|labels\.claimed\.internal\..*)$/;

function changesOf(before: unknown, after: unknown): string[] {
  if (after === undefined) return [];
  const [old, written] = [contentOf(before), contentOf(after)];
  return differingNames(old, written)
    .filter((name) => !setByServer.test(name))
    .map((name) => `${name}: from ${show(old.get(name))} to ${show(written.get(name))}`);
}

function withLines(head: string, lines: readonly string[]): string {
  const more = lines.length - shownDifferences;
  return [head, ...lines.slice(0, shownDifferences), ...(more > 0 ? [`and ${more} more`] : [])].join('\n  ');
}

const sameResource = (a: RequestWithSignature, b: RequestWithSignature): boolean =>
  a.signature.target?.resource === b.signature.target?.resource;

const show = (value = 'nothing'): string =>
  value.length > shownCharacters ? `${value.slice(0, shownCharacters)}...` : value;

const differencesOf = (recorded: Signature['terms'], sent: Signature['terms']): string[] =>
  differingNames(recorded, sent).map(
    (name) => `${name}: recorded ${show(recorded.get(name))}, sent ${show(sent.get(name))}`,
  );
