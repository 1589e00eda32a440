/** Issues the tokens of `wildgate each`, and tells when one is due for renewal. */
import { issueToken, type TokenRequest } from '../../auth/gateway-token.ts';
import type { Keys } from '../../auth/keys.ts';
import { systemClock, within } from '../../lib/async/clock.ts';
import type { Live } from '../../lib/async/live.ts';

export interface Token {
  text: string;
  issuedAt: number;
  signedWith: string | undefined;
}

/** Timers stand still while the machine sleeps, and tokens do not. */
const longestWaitMs = 30_000;

export class Tokens {
  readonly #keys: Live<Keys>;
  readonly #request: Omit<TokenRequest, 'scope'>;

  constructor(keys: Live<Keys>, request: Omit<TokenRequest, 'scope'>) {
    this.#keys = keys;
    this.#request = request;
  }

  async issue(scope: TokenRequest['scope']): Promise<Token> {
    const [keys, issuedAt] = [this.#keys.value, systemClock.now()];
    const text = await issueToken(keys, { ...this.#request, scope });
    return { text, issuedAt, signedWith: keys.signingKeys[0]?.kid };
  }

  /** Resolves to true when this share of the token's life is over or its key is revoked, and to false when `signal` aborts. */
  async untilAged({ issuedAt, signedWith }: Token, share: number, signal: AbortSignal): Promise<boolean> {
    const leftMs = (): number => issuedAt + share * this.#request.ttlSeconds * 1000 - systemClock.now();
    const isRevoked = ({ signingKeys }: Keys): boolean => !signingKeys.some(({ kid }) => kid === signedWith);
    while (!signal.aborted && leftMs() > 0 && !isRevoked(this.#keys.value))
      await within(systemClock, Math.min(leftMs(), longestWaitMs), this.#keys, isRevoked, signal);
    return !signal.aborted;
  }
}
