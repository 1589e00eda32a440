/** Explains why a replayed request matches nothing in the capture. */
import { distance } from 'fastest-levenshtein';
import type { RecordedRequest } from './capture.ts';
import type { Signature } from './signature.ts';

interface RequestWithSignature {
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
  const more = differences.length - shownDifferences;
  const lines = [...differences.slice(0, shownDifferences), ...(more > 0 ? [`and ${more} more`] : [])];
  return [`${head} The nearest is ${describeRequest(candidate.request)}`, ...lines].join('\n  ');
}

const sameResource = (a: RequestWithSignature, b: RequestWithSignature): boolean =>
  a.signature.target?.resource === b.signature.target?.resource;

function differencesOf(recorded: Signature['terms'], sent: Signature['terms']): string[] {
  const show = (value = 'nothing'): string =>
    value.length > shownCharacters ? `${value.slice(0, shownCharacters)}...` : value;
  return [...new Set([...recorded.keys(), ...sent.keys()])]
    .filter((name) => recorded.get(name) !== sent.get(name))
    .map((name) => `${name}: recorded ${show(recorded.get(name))}, sent ${show(sent.get(name))}`);
}
