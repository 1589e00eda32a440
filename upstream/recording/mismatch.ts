import { distance } from 'fastest-levenshtein';
import type { Question } from './capture.ts';
import type { Match } from './signature.ts';

interface Request {
  question: Question;
  match: Match;
}

const shownDifferences = 10;
const shownCharacters = 200;

export const describe = ({ method, url }: Question): string => `${method} ${url}`;

/** Tells which recorded request is most like one that has no match, and how the two differ. */
export function explainMismatch(asked: Request, recorded: readonly Request[]): string {
  const scored = recorded.map((request) => {
    const { place, terms } = request.match;
    const differences = differencesOf(terms, asked.match.terms);
    const otherMethod = request.question.method !== asked.question.method;
    // An object's other verbs are nearer than the same verb on another resource, but not than on its siblings.
    const away = (place === asked.match.place ? 0 : 1) + (otherMethod ? 2 : 0) + (sameKind(request, asked) ? 0 : 4);
    return { request, differences, away, spelling: distance(place, asked.match.place) };
  });
  const [nearest] = scored.sort(
    (a, b) => a.away - b.away || a.differences.length - b.differences.length || a.spelling - b.spelling,
  );
  const head = `${describe(asked.question)} is not in the capture.`;
  if (!nearest) return `${head} Nothing is.`;
  const { request, differences } = nearest;
  if (differences.length === 0) return `${describe(asked.question)} was sent more often than it was recorded.`;
  const more = differences.length - shownDifferences;
  const lines = [...differences.slice(0, shownDifferences), ...(more > 0 ? [`and ${more} more`] : [])];
  return [`${head} The nearest is ${describe(request.question)}`, ...lines].join('\n  ');
}

const sameKind = (a: Request, b: Request): boolean => a.match.target?.resource === b.match.target?.resource;

function differencesOf(recorded: Match['terms'], sent: Match['terms']): string[] {
  const show = (value = 'nothing'): string =>
    value.length > shownCharacters ? `${value.slice(0, shownCharacters)}...` : value;
  return [...new Set([...recorded.keys(), ...sent.keys()])]
    .filter((name) => recorded.get(name) !== sent.get(name))
    .map((name) => `${name}: recorded ${show(recorded.get(name))}, sent ${show(sent.get(name))}`);
}
