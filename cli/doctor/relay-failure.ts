/** Tells from an API server's error which hop of a relayed webhook has failed. The patterns match `routes/webhooks/`. */
import { relayPrefix } from '../../lib/kube/relay-url.ts';
import type { Finding } from './report.ts';
import { asSentence } from './wording.ts';

/** An API server quotes the URL when it gets no answer. The rest of its path is a credential, and is not printed. */
const noAnswer = new RegExp(
  String.raw`Post "(https://[^"]*?)${relayPrefix}(?:validating|mutating|conversion)/[^"]*": (.*)`,
  's',
);
const operatorFailure = /The gateway(?:'s call to| had no answer from) the provider's webhook.*/s;
const refusals =
  /no webhook address that the gateway's keys have signed|webhookWorkspaces setting|has no such webhook that is marked/;

function fixFor(failure: string): string {
  if (failure.includes("this workspace's copy"))
    return "Start this workspace's copy of the operator, which writes that Secret, and accept the claim on Secrets.";
  return /certificate|caBundle/i.test(failure)
    ? "Make the caBundle in the export's workspace and the operator's certificate match."
    : "Start the operator's webhook server, or correct its address in the export's workspace.";
}

/** `effect` says what fails for the user. Undefined if the error is not that of a relayed webhook. */
export function relayFailure(why: string, effect: string): Pick<Finding, 'code' | 'cause' | 'fix'> | undefined {
  const [, gateway, error = ''] = noAnswer.exec(why) ?? [];
  if (gateway) {
    const isUntrusted = /x509|tls:/.test(error);
    return {
      code: 'relay-unreachable',
      cause: `${effect}, because the API server cannot ${isUntrusted ? 'verify' : 'reach'} the gateway at ${gateway}: ${asSentence(error)}`,
      fix: isUntrusted
        ? 'Give the gateway a certificate for that host, and with tlsCertFile set tlsCaFile. A kcp schema holds the CA, so publish it again.'
        : 'Start the gateway, or set its --external-url to an address that this API server can reach.',
    };
  }
  const [failure] = operatorFailure.exec(why) ?? [];
  if (failure) {
    return {
      code: 'relay-call-failed',
      cause: `${effect}, though the API server reaches the gateway. ${asSentence(failure)}`,
      fix: fixFor(failure),
    };
  }
  if (!refusals.test(why)) return undefined;
  return {
    code: 'relay-refused',
    cause: `${effect}, because the gateway refuses the API server's call: ${asSentence(why)}`,
    fix: 'Give all replicas of the gateway the same keys and webhookWorkspaces, and let one of them run until it has written the copies again.',
  };
}
