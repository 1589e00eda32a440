/** The gateway's messages that many tests expect. They are written out, so that a change in the catalogue shows. */
import type { Test } from 'tap';

/** A whole text, or a pattern where part of the text is random or in another program's words. */
export type Expected = string | RegExp;

/** Unlike `t.match`, it does not accept a text that only contains the expected string. */
export function assertText(t: Test, text: unknown, expected: Expected, title?: string): void {
  if (typeof expected === 'string') t.equal(text, expected, title);
  else t.match(text, expected, title);
}

/** The message that the promise rejects with; undefined if it resolves. */
export const rejectionOf = (promise: Promise<unknown>): Promise<string | undefined> =>
  promise.then(
    () => undefined,
    (error: Error) => error.message,
  );

/** A Warning header's value. */
export const warning = (text: string) => `299 - ${JSON.stringify(text)}`;

export const WAYS_TO_CHOOSE =
  'the X-Kubernetes-Cluster header, a kubeconfig made with --workspace, the kcp.io/cluster annotation, or /clusters/<workspace>';

export const badBody = (why: string) => `The request body is not valid: ${why}.`;

export const badPath = (path: string, why: string) => `The path "${path}" is not valid: ${why}.`;

export const unauthorized = (why: string) =>
  `Unauthorized: ${why}. \`wildgate kubeconfig\` prints a kubeconfig with a valid token.`;

export const NO_TOKEN = unauthorized('the request has no token or client certificate');
export const UNKNOWN_TOKEN = unauthorized('neither the gateway nor its upstream knows the token');
export const EXPIRED_TOKEN = unauthorized('the token has expired');

export const notAMember = (workspace: string) =>
  `Forbidden: workspace "${workspace}" is not a member of this virtual workspace, or is outside the token's scope.`;

export const notGranted = (workspace: string, what: string) =>
  `Forbidden: workspace ${workspace} does not grant ${what} here. ` +
  "Check the export's claims and the binding that accepts them, the type's permissions, or --home-namespace.";

export const notServed = (what: string) =>
  `the server could not find the requested resource: "${what}" is not served here`;

export const overLimit = (what: string, limit: number, setting: string) =>
  `${what} is over the limit of ${limit}. The gateway's ${setting} setting raises it.`;

export const listIncomplete = (workspace: string, why: string) =>
  `workspace ${workspace} is unavailable: ${why}. ` +
  'The list would be incomplete. Retry, or use a kubeconfig made with --skip-unavailable or --when-down stale.';

export const NOT_JSON = 'its answer is not valid JSON, or gives a key twice';
