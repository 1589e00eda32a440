/** `/webhooks/...`: API servers send their reviews here, and the gateway passes them to an export's operator. */
import type { Caller } from '../../auth/caller.ts';
import { aborted, Lifetime } from '../../lib/async/clock.ts';
import { JsonNode } from '../../lib/codec/json.ts';
import { type BodyLimits, checkedJson, mediaTypes } from '../../lib/kube/body.ts';
import { internal, methodNotAllowed } from '../../lib/kube/errors.ts';
import { kcpSender, relayPrefix, type RelayTarget } from '../../lib/kube/relay-url.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { hasCode, messageOf, StatusError } from '../../lib/kube/status.ts';
import type { WebhookCall } from '../../upstream/webhook.ts';
import { readBytes } from '../read-bytes.ts';
import type { RequestContext } from '../request-context.ts';
import { relayAdmission } from './admission.ts';
import { relayConversion } from './conversion.ts';
import { type Address, copyAddress } from './copy-address.ts';
import type { Exchange, Outcome, ReviewDetails, Verdict } from './exchange.ts';
import { type RelayPath, verifyPath } from './path.ts';
import { type Relay, sizeFactors } from './relay.ts';

const relayCaller: Caller = { user: { name: 'wildgate:relay', groups: [] }, rights: { of: 'gateway' }, scope: {} };

/** An API server's own timeouts. */
const conversionSeconds = 30;
const defaultSeconds = 10;
/** The gateway gives up first. An API server's own timeout error would show its user the signed URL. */
const answerMarginMs = 250;
/** The levels of a review that are above its objects. */
const envelopeDepth = 3;
const maxLoggedLength = 300;

/** Answers, counts and logs one review. Any failure is an HTTP error, so that the webhook's failurePolicy decides. */
export async function relayReview(context: RequestContext, relay: Relay | undefined): Promise<void> {
  const { services, response, raw } = context;
  const details: ReviewDetails = {};
  let path: RelayPath | undefined;
  try {
    if (!relay) throw new StatusError(503, "The gateway relays none of kcp's webhooks while it records or replays.");
    if (raw.method !== 'POST') throw methodNotAllowed(raw.method ?? '', relayPrefix);
    path = verifyPath(context.url, services.keys.value.cursorSecret, relay.isKcp);
    if (path.sender !== kcpSender) details.workspace = path.sender;
    const { outcome, answer, reason } = await judge(context, relay, path, details);
    record(context, path.target, { ...details, code: 200, outcome, reason });
    response.send(200, { 'content-type': mediaTypes.json }, answer.bytes());
  } catch (error) {
    const refusal = refusalOf(context, error);
    const { code } = refusal;
    // The message of a 400 may quote the body.
    const reason = code === 400 ? refusal.status.reason : refusal.message;
    record(context, path?.target, { ...details, code, outcome: code < 500 ? 'refused' : 'failed', reason });
    response.refuse(refusal);
  }
}

async function judge(
  context: RequestContext,
  relay: Relay,
  { target, sender }: RelayPath,
  details: ReviewDetails,
): Promise<Verdict> {
  const { settings, flatRules, clock } = context.services;
  const maxBytes = sizeFactors[target.type] * settings.maxBodyBytes;
  const declared = Number(context.headers['content-length']);
  const countAgainst = (key: string): void =>
    relay.quota.take(key, declared <= maxBytes ? declared : maxBytes, context.signal);
  // kcp's own servers send for every workspace, so their reviews are counted once the body has named one.
  if (sender !== kcpSender) countAgainst(sender ?? `${kcpSender}/unsigned`);

  const relayed = await relay.find(target, context.signal);
  const endpoint = { type: 'apiexport', workspace: relayed.provider.id, name: relayed.exportName } as const;
  details.endpoint = endpoint;
  const timeoutSeconds =
    target.type === 'conversion' ? conversionSeconds : (relayed.webhook.timeoutSeconds ?? defaultSeconds);
  const leftMs = context.startedAt + timeoutSeconds * 1000 - answerMarginMs - clock.now();
  const deadline = new Lifetime(context.signal);
  deadline.defer(clock.after(leftMs, () => deadline.end(timedOut(timeoutSeconds))));
  const { signal } = deadline;

  const pass = async (): Promise<Verdict> => {
    const virtualWorkspace = await relay.registry.authorize(endpoint, relayCaller, 'get', context.signal);
    const limits = { maxBodyBytes: maxBytes, maxDepth: settings.maxDepth + envelopeDepth };
    const body = JsonNode.parse(checkedJson(await readBytes(context.raw, maxBytes, signal), false, limits));
    const addressFor = async (workspace: WorkspaceId): Promise<Address> =>
      virtualWorkspace.baseline.mode === 'each'
        ? copyAddress(relayed, virtualWorkspace, workspace, signal)
        : { clientConfig: relayed.webhook.clientConfig };
    const call: Exchange['call'] = (workspace, review, restore) =>
      addressFor(workspace)
        .then((address) =>
          callWebhook(
            relay,
            { ...address, cluster: relayed.cluster, body: review.bytes(), timeoutSeconds },
            limits,
            signal,
          ),
        )
        .then(restore)
        .catch((error: unknown) => Promise.reject(webhookFailed(error)));
    const { isKcp } = relay;
    const exchange = { sender, body, virtualWorkspace, flatRules, isKcp, details, signal, countAgainst, call };
    return target.type === 'conversion'
      ? relayConversion(exchange, target.webhook)
      : relayAdmission(exchange, target.type);
  };
  const verdict = await Promise.race([aborted(signal), pass()]);
  if (!verdict) throw signal.reason;
  return verdict;
}

async function callWebhook(
  { client }: Relay,
  call: Omit<WebhookCall, 'maxAnswerBytes'>,
  limits: BodyLimits,
  signal: AbortSignal,
): Promise<JsonNode> {
  const bytes = await client.call({ ...call, maxAnswerBytes: limits.maxBodyBytes }, signal);
  let answer: JsonNode;
  try {
    answer = JsonNode.parse(checkedJson(bytes, false, limits));
  } catch {
    throw new Error('its answer is not JSON, or is over the limits');
  }
  if (!answer.get('response')?.isObject) throw new Error('its answer has no response');
  return answer;
}

const webhookFailed = (error: unknown): StatusError =>
  new StatusError(502, `The gateway's call to the provider's webhook failed: ${messageOf(error).replace(/\.$/, '')}.`);

const timedOut = (seconds: number): StatusError =>
  new StatusError(504, `The gateway had no answer from the provider's webhook within ${seconds} s.`);

/** Only a 429 keeps its `Retry-After`. With it, an API server repeats the call until the webhook's timeout. */
function refusalOf({ id, signal, services }: RequestContext, error: unknown): StatusError {
  if (signal.aborted) return new StatusError(504, 'The API server did not wait for the answer.');
  if (hasCode(error, 429)) return error;
  if (error instanceof StatusError) return new StatusError(error.code, error.message);
  services.log.error({ reqId: id, err: error }, 'a review failed');
  return internal(id);
}

/** The audit line holds neither the path, whose signature is a credential, nor anything of an object. */
function record(
  { id, services, startedAt }: RequestContext,
  target: RelayTarget | undefined,
  { endpoint, ...fields }: ReviewDetails & { code: number; outcome: Outcome; reason?: string },
): void {
  const ms = services.clock.now() - startedAt;
  services.metrics.reviewed(target?.type ?? 'none', fields.outcome, ms);
  services.activity.reviewed({ requestId: id, target, endpoint, ...fields });
  const line = Object.entries({ reqId: id, ...target, ...fields, ms }).map(([key, value]): [string, unknown] => [
    key,
    typeof value === 'string' ? value.slice(0, maxLoggedLength) : value,
  ]);
  services.log.info(Object.fromEntries(line), 'review');
}
