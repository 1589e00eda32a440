import { discard, type Reply } from './message.ts';
import { askReadyz, type ReadyzResult, readyzTimeoutMs } from './readyz.ts';
import { NotSent } from './server.ts';
import type { Upstream } from './upstream.ts';

/** Time is counted in ticks, so that a stall of this process is not taken for the server's silence. */
const tickMs = 500;
/** A server that has been waited for this long is probed, and after the second it is down: within 4.5 s. */
const ticksToProbe = 2;
const ticksToSilence = 9;
const ticksBetweenProbes = 4;
/** A server that is down is probed until nothing has needed it for an hour. */
const ticksToForget = 7200;
/** kcp's front-proxy answers `/readyz` with 403 for a workspace that has been deleted, which will not come back. */
const ticksToForgetRefusal = 20;
/** One probe waits this long, so that a very slow server is found to be alive. */
const patientProbeMs = 30_000;
/** No API server can stop, start and answer within this time, even behind a proxy that keeps its connections. */
const proofMs = 1000;

export type ServerState =
  | { phase: 'unknown' | 'up' }
  /** It refuses connections or is not ready. Trying costs no time, so requests are still sent. */
  | { phase: 'down'; why: string }
  /** Requests would hang, so they fail at once. `hasAnswered`: `/readyz` answers with a 5xx, as when etcd hangs. */
  | { phase: 'silent'; why: string; hasAnswered: boolean };

/**
 * Whether one server answers. All traffic feeds it, but only a failed `/readyz` makes it down: a slow request or a 5xx,
 * which may be one tenant's or one resource's, merely causes a probe.
 */
export class ServerHealth {
  state: ServerState = { phase: 'unknown' };
  readonly #upstream: Upstream;
  readonly #signal: AbortSignal;
  readonly #onChange: (before: ServerState) => void;
  /** The reads that wait for an answer, by the function that fails each. */
  readonly #reads = new Set<(error: Error) => void>();
  #writes = 0;
  #followers = 0;
  #probes = 0;
  #hasPatientProbe = false;
  #hasShortProbe = false;
  #confirming: Promise<ReadyzResult> | undefined;
  #proof: { at: number; connections: number } | undefined;
  /** Set by a failed request, until the next probe starts. */
  #isSuspect = false;
  /** Why the last probe failed, if it did since the server last answered anything. */
  #lastFailure: Exclude<ReadyzResult, { type: 'ready' }> | undefined;
  /** How long the last probe took. The server is given twice that on top of the usual time. */
  #latencyMs = 0;
  #quietTicks = 0;
  #unusedTicks = 0;
  #ticksSinceProbe = ticksBetweenProbes;
  #cancelTick: (() => void) | undefined;

  constructor(upstream: Upstream, signal: AbortSignal, onChange: (before: ServerState) => void) {
    this.#upstream = upstream;
    this.#signal = signal;
    this.#onChange = onChange;
  }

  get isIdle(): boolean {
    return !this.#cancelTick;
  }

  /**
   * Stands for the knowledge that the server is ready. It ends with a new connection, since a restarted server needs
   * one, with any failure, and after `proofMs`. An answer is from a ready server if the same proof held before its
   * request was sent and after it came.
   */
  get proof(): object | undefined {
    const { server, clock } = this.#upstream;
    const proof = this.#proof;
    const age = clock.now() - (proof?.at ?? 0);
    return proof?.connections === server.connectionsOpened && age >= 0 && age < proofMs ? proof : undefined;
  }

  /** Sends a request unless the server is silent. A read fails as soon as it is, but a write waits for its outcome. */
  track(send: () => Promise<Reply>, isRead: boolean): Promise<Reply> {
    this.#unusedTicks = 0;
    if (this.state.phase === 'silent') return Promise.reject(new NotSent(this.state.why));
    this.#keepTicking();
    return new Promise((resolve, reject) => {
      if (isRead) this.#reads.add(reject);
      else this.#writes++;
      const settle = (): boolean => (isRead ? this.#reads.delete(reject) : this.#writes-- > 0);
      send().then(
        (reply) => {
          if (reply.code >= 500) this.suspect();
          else this.#answered();
          if (settle()) resolve(reply);
          else discard(reply);
        },
        (error: unknown) => {
          settle();
          reject(error);
        },
      );
    });
  }

  /** Notes a failure that may be the server's. A probe decides. */
  suspect(): void {
    this.#proof = undefined;
    this.#isSuspect = true;
    this.#keepTicking();
  }

  /** Probes every 2 s, until the returned function is called. */
  follow(): () => void {
    if (this.#followers++ === 0 && this.state.phase !== 'silent') {
      // What was known while nothing probed may be old.
      if (this.isUp) this.state = { phase: 'unknown' };
      void this.confirm();
    }
    this.#keepTicking();
    return () => {
      this.#followers--;
    };
  }

  /** Undefined if that is not known. */
  get isUp(): boolean | undefined {
    return this.state.phase === 'unknown' ? undefined : this.state.phase === 'up';
  }

  /** A probe that ends after this call. Concurrent callers share it. */
  confirm(): Promise<ReadyzResult> {
    this.#unusedTicks = 0;
    if (this.state.phase === 'silent') return Promise.resolve({ type: 'silent', why: this.state.why });
    this.#confirming ??= new Promise<ReadyzResult>((resolve) => {
      // Like any read, it waits for a slow server, but not for one that has gone silent.
      const fail = ({ message }: Error): void => resolve({ type: 'silent', why: message });
      this.#reads.add(fail);
      void this.#probe('patient').then((result) => {
        this.#reads.delete(fail);
        resolve(result);
      });
    }).finally(() => (this.#confirming = undefined));
    return this.#confirming;
  }

  stop(): void {
    this.#cancelTick?.();
  }

  #answered(): void {
    this.#quietTicks = 0;
    this.#lastFailure = undefined;
  }

  #keepTicking(): void {
    if (!this.#signal.aborted) this.#cancelTick ??= this.#upstream.clock.after(tickMs, () => this.#tick());
  }

  #tick(): void {
    this.#cancelTick = undefined;
    if (this.#signal.aborted) return;
    this.#unusedTicks = this.#followers > 0 ? 0 : this.#unusedTicks + 1;
    const isWaiting = this.#reads.size + this.#writes + this.#probes > 0;
    const patience = this.#lastFailure?.code === 403 ? ticksToForgetRefusal : ticksToForget;
    if (this.#upstream.server.isClosed || (this.isUp === false && this.#unusedTicks > patience))
      return this.#become({ phase: 'unknown' });

    this.#quietTicks = isWaiting || this.#lastFailure?.type === 'silent' ? this.#quietTicks + 1 : 0;
    if (this.#quietTicks >= ticksToSilence + (2 * this.#latencyMs) / tickMs) this.#becomeSilent();
    const isWanted = this.#isSuspect || this.#followers > 0 || this.isUp === false;
    const isDue = ++this.#ticksSinceProbe >= ticksBetweenProbes;
    // The first probe of a silence is never put off, or a server could be called silent that was hardly asked.
    if (this.#quietTicks === ticksToProbe || (isDue && (isWanted || this.#quietTicks > ticksToProbe)))
      this.#probeAgain();
    if (isWaiting || isWanted || this.#quietTicks > 0) this.#keepTicking();
  }

  /** A second probe is short and has a connection of its own, for the case that the others went into a dead one. */
  #probeAgain(): void {
    if (!this.#hasPatientProbe) {
      this.#hasPatientProbe = true;
      void this.#probe('patient').finally(() => (this.#hasPatientProbe = false));
    } else if (!this.#hasShortProbe) {
      this.#hasShortProbe = true;
      void this.#probe('short').finally(() => (this.#hasShortProbe = false));
    }
  }

  async #probe(type: 'patient' | 'short'): Promise<ReadyzResult> {
    const { server, clock } = this.#upstream;
    const at = clock.now();
    this.#ticksSinceProbe = 0;
    this.#isSuspect = false;
    this.#probes++;
    this.#keepTicking();
    const [timeoutMs, mayShare] = type === 'patient' ? [patientProbeMs, true] : [readyzTimeoutMs, false];
    const result = await askReadyz(this.#upstream, timeoutMs, this.#signal, { mayShare });
    this.#probes--;
    if (this.#signal.aborted || server.isClosed) return result;
    if (result.type === 'ready') {
      const usualMs = this.#latencyMs;
      this.#latencyMs = Math.max(clock.now() - at - tickMs, 0);
      this.#proof = { at, connections: server.connectionsOpened };
      this.#answered();
      // The probe may have waited out a pause, which says nothing about the server's speed. Another will tell.
      if (this.#latencyMs > 2 * usualMs) void this.#probe('patient');
      this.#become({ phase: 'up' });
    } else this.#failed(result);
    return result;
  }

  #failed(result: Exclude<ReadyzResult, { type: 'ready' }>): void {
    this.#proof = undefined;
    this.#lastFailure = result;
    if (result.type === 'silent') return;
    // A server whose etcd hangs answers `/readyz` with a 5xx and nothing else, so a 5xx does not end a silence. But
    // after a silence of `/readyz` too, it is the first sign of a server that is starting.
    const { state } = this;
    const mayStillHang = (result.code ?? 0) >= 500 && (state.phase !== 'silent' || state.hasAnswered);
    if (mayStillHang && state.phase === 'silent') return;
    if (!mayStillHang) this.#quietTicks = 0;
    this.#become({ phase: 'down', why: result.why });
  }

  #becomeSilent(): void {
    if (this.state.phase === 'silent') return;
    const failure = this.#lastFailure?.type === 'unready' ? this.#lastFailure : undefined;
    const why = failure?.why ?? 'it answers neither requests nor /readyz';
    this.#become({ phase: 'silent', why, hasAnswered: failure !== undefined });
    for (const fail of this.#reads) fail(new Error(why));
    this.#reads.clear();
  }

  #become(state: ServerState): void {
    const before = this.state;
    this.state = state;
    if (state.phase === 'unknown') this.#answered();
    if (before.phase !== state.phase) this.#onChange(before);
  }
}
