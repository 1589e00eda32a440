/** Issues the tokens of `wildgate each`, and tells when one is due for renewal. */
import { issueToken, type TokenRequest } from '../../auth/gateway-token.ts';
import type { Keys } from '../../auth/keys.ts';
import { isRevoked, lastSerial, type TokenIdentity } from '../../auth/revocation.ts';
import { systemClock, within } from '../../lib/async/clock.ts';
import type { Live } from '../../lib/async/live.ts';

export interface Token {
  text: string;
  issuedAt: number;
  identity: TokenIdentity;
}

type NamedRequest = Omit<TokenRequest, 'scope'> & { name: string };

/** Timers stand still while the machine sleeps, and tokens do not. */
const longestWaitMs = 30_000;

export class Tokens {
  readonly #keys: Live<Keys>;
  readonly #request: NamedRequest;

  constructor(keys: Live<Keys>, request: NamedRequest) {
    this.#keys = keys;
    this.#request = request;
  }

  async issue(scope: TokenRequest['scope']): Promise<Token> {
    const [keys, issuedAt] = [this.#keys.value, systemClock.now()];
    const text = await issueToken(keys, { ...this.#request, scope });
    const identity = { signedWith: keys.signingKeys[0]?.kid, name: this.#request.name, issuedAfter: lastSerial(keys) };
    return { text, issuedAt, identity };
  }

  /** Resolves to true when this share of the token's life is over or it is revoked, and to false when `signal` aborts. */
  async untilAged({ issuedAt, identity }: Token, share: number, signal: AbortSignal): Promise<boolean> {
    const leftMs = (): number => issuedAt + share * this.#request.ttlSeconds * 1000 - systemClock.now();
    const revokes = (keys: Keys): boolean => isRevoked(keys, identity);
    while (!signal.aborted && leftMs() > 0 && !revokes(this.#keys.value))
      await within(systemClock, Math.min(leftMs(), longestWaitMs), this.#keys, revokes, signal);
    return !signal.aborted;
  }
}
