/**
 * Words a refusal as a reason and a fix, with nothing of an object's content. An API server's message may quote the
 * object, and so may the gateway's own 400 and 422. Of those, only the parts that are known to be safe are kept.
 */
import { STATUS_CODES } from 'node:http';
import type { StatusError } from '../../../lib/kube/status.ts';
import type { ReviewReport } from '../../../routes/activity.ts';
import { cut } from '../text.ts';

export interface Explanation {
  reason: string;
  fix: string;
}

const maxMessageLength = 1000;

/** The safe parts of API servers' messages. The gateway's own 503 may wrap one, so they are looked for first. */
const knownCauses: readonly { part: RegExp; fix: string }[] = [
  {
    part: /admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request/,
    fix: 'The client got its full message. Change the object, or the rule that refused it.',
  },
  {
    part: /failed calling webhook "[^"]*"|conversion webhook for \S+ Kind=\w+ failed/,
    fix: "Check that the webhook runs, and that the workspace's API server can reach it.",
  },
  { part: /exceeded quota: [\w.-]+/, fix: 'Raise that ResourceQuota in the workspace, or use less of it.' },
  {
    part: /unable to create new content in namespace \S+ because it is being terminated/,
    fix: 'Nothing is needed if the namespace is meant to go.',
  },
];

const deniedByRbac =
  /User "[^"]*" cannot \w+ (resource|path) "[^"]*"( in API group "[^"]*")?( in the namespace "[^"]*"| at the cluster scope)?/;

/** The gateway's own messages that quote no body or query, among the codes whose other messages may. */
const misdirected =
  /^(The path |This \w+ of \S+ (names no workspace|would follow)|There is no such virtual workspace|Workspace \S+ does not serve|\S+ "[^"]*" exists in |This failure was injected)/;

const fixesByCode: Readonly<Record<number, string>> = {
  401: 'Give the client a valid token. `wildgate kubeconfig` issues one.',
  403: 'Use a token whose scope covers this request, or give the caller that right.',
  410: 'Nothing is needed if this is rare: the client lists again.',
  429: 'The client should slow down and retry. If the limit is too low, raise it in the config.',
  503: "See that member's health under Members. The client can retry.",
};

const fixFor = (code: number): string =>
  fixesByCode[code] ??
  (code < 500 ? 'Correct the request in the client.' : "Search the gateway's log for the request's id.");

/** Whether an answer is worth showing. Most 404s and 409s are routine for controllers, and 499 is a client that left. */
export function isRefusal(code: number, refusal: StatusError | undefined): boolean {
  if (code === 404 || code === 409)
    return refusal !== undefined && !refusal.received && misdirected.test(refusal.message);
  return code >= 400 && code !== 499;
}

export function explain(code: number, refusal: StatusError | undefined): Explanation {
  if (!refusal) return { reason: `The answer was ${code} ${STATUS_CODES[code] ?? ''}`.trim(), fix: fixFor(code) };
  const message = cut(refusal.message, maxMessageLength);
  for (const { part, fix } of knownCauses) {
    const [found] = part.exec(message) ?? [];
    if (found) return { reason: `The workspace's API server says: ${found}.`, fix };
  }
  // A view that translates a refusal marks it as received, even if it is the gateway's own.
  const isOwn = !refusal.received || message.startsWith('Forbidden: ');
  if (isOwn && ((code !== 400 && code !== 422) || misdirected.test(message))) return split(message, fixFor(code));

  const [denial] = deniedByRbac.exec(message) ?? [];
  if (denial) return { reason: `${denial}.`, fix: 'Give that user the right, with RBAC in the workspace.' };
  return {
    reason: `${isOwn ? 'The gateway' : "The workspace's API server"} answered ${code} ${STATUS_CODES[code] ?? ''}`
      .trim()
      .concat('.'),
    fix: "Read the full message in the client's log. It is not kept here, because it may quote the object.",
  };
}

export function explainReview({ code, outcome, reason = '', target }: ReviewReport): Explanation {
  const webhook = target ? `The webhook ${target.webhook}` : 'The webhook';
  if (outcome === 'denied')
    return target?.type === 'conversion'
      ? { reason: `${webhook} could not convert the objects.`, fix: "Read the provider's log." }
      : { reason: `${webhook} denied the request.`, fix: "The user got the webhook's message. Change the object." };
  const fix =
    code >= 500
      ? 'Check that the webhook runs, and that the gateway can reach it. The doctor tests each step.'
      : code === 429
        ? fixFor(code)
        : "Check that the workspace's copy of the webhook is current. The doctor compares it with the provider's.";
  return split(cut(reason, maxMessageLength), fix);
}

/** The gateway's messages give the cause in their first sentence, and any fix in the rest. */
function split(message: string, otherFix: string): Explanation {
  const [, cause = message, fix = otherFix] = /^((?:"(?:[^"\\]|\\.)*"|[^"])*?\.) (?=[A-Z`])(.*)$/s.exec(message) ?? [];
  return { reason: cause.replace(/^(?:Forbidden|Unauthorized): (.)/, (_, first: string) => first.toUpperCase()), fix };
}
