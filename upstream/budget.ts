/**
 * The memory for answers that have been read from upstreams and not yet sent, in bytes as they were read.
 *
 * It cannot deadlock, because nothing waits while it holds memory that cannot be taken back. A read that outgrows its
 * reservation gets more at once or not at all, and an answer that is kept can be reclaimed.
 */
import { type Clock, Lifetime } from '../lib/async/clock.ts';
import { tooMany } from '../lib/kube/errors.ts';
import { StatusError } from '../lib/kube/status.ts';

export interface BudgetOptions {
  maxBytes: number;
  /** How many reads may wait. Callers that have any waiting divide this number evenly. */
  maxWaiting: number;
  clock: Clock;
}

export interface BudgetStats {
  bytes: number;
  maxBytes: number;
  /** The reads that wait for their turn now. */
  waiting: number;
  /** The 429s so far. */
  refusals: number;
}

export interface Demand {
  /** At most `maxAnswerBytes`. */
  bytes: number;
  /** Missing for the gateway's own reads, which count as one caller. */
  caller?: string;
  member: string;
  /** Set for work that has not begun. Other work waits however long the queue is. */
  mayRefuse?: boolean;
}

/** The memory for one answer. Once it is released or reclaimed, its methods do nothing. */
export interface Reservation {
  /** Makes it at least this large, if there is room now. */
  tryGrow(bytes: number): boolean;
  /** The answer is complete and has this size. It no longer counts against its member. */
  settle(bytes: number): void;
  /** The answer is not needed yet and can be read again, so it makes way for any read that lacks room. */
  park(onReclaim: () => void): void;
  /** The answer is going to its client. It makes way only if `stallMs` pass before the next call. */
  send(onReclaim: () => void): void;
  release(): void;
}

/** The gateway's own 429, which says nothing about the upstream. */
export class QueueFull extends StatusError {
  constructor(waiting: number) {
    const { status } = tooMany('reads of this caller that wait for memory', waiting, 'maxQueuedReads');
    super(status.code, status.message, status);
  }
}

/**
 * Parts of the whole budget. A read may start while all, its caller and its member each hold less than their part.
 * `all` and `answer` add up to 1, so the budget is never overdrawn.
 */
const parts = { all: 3 / 4, caller: 1 / 2, member: 1 / 8, answer: 1 / 4, ahead: 1 / 4 };
export const stallMs = 10_000;

/** What a reservation counts against. An answer that is complete has no member, and one that is parked no caller. */
interface Charge {
  bytes: number;
  caller?: string;
  member?: string;
}

interface Waiter {
  bytes: number;
  admit(reservation: Reservation): void;
}

/** One caller's waiting reads, by member. */
interface Queue {
  size: number;
  byMember: Map<string, Set<Waiter>>;
}

export class Budget {
  readonly maxAnswerBytes: number;
  readonly #options: BudgetOptions;
  readonly #ofCaller = new Map<string, number>();
  readonly #ofMember = new Map<string, number>();
  /** Callers, and each one's members, take turns: whoever is served moves to the end of the map. */
  readonly #queues = new Map<string, Queue>();
  /** Each with the function that reclaims it, oldest first. */
  readonly #parked = new Map<Charge, () => void>();
  readonly #stalled = new Map<Charge, () => void>();
  #bytes = 0;
  #waiting = 0;
  #refusals = 0;
  #isAdmitting = false;

  constructor(options: BudgetOptions) {
    this.#options = options;
    this.maxAnswerBytes = Math.floor(options.maxBytes * parts.answer);
  }

  get stats(): BudgetStats {
    return { bytes: this.#bytes, maxBytes: this.#options.maxBytes, waiting: this.#waiting, refusals: this.#refusals };
  }

  /** What pages that are read ahead may still take. They are to shrink long before any read has to wait. */
  get spareBytes(): number {
    return Math.max(this.#options.maxBytes * parts.ahead - this.#bytes, 0);
  }

  /** Waits for the demand's turn. Rejects with a 429 if its caller's queue is full, or with the signal's reason. */
  reserve({ bytes, caller = '', member, mayRefuse }: Demand, signal: AbortSignal): Promise<Reservation> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const queue = this.#queues.get(caller) ?? { size: 0, byMember: new Map<string, Set<Waiter>>() };
      if (mayRefuse && queue.size > 0 && queue.size >= this.#options.maxWaiting / this.#queues.size) {
        this.#refusals++;
        throw new QueueFull(queue.size);
      }
      const waiters = queue.byMember.get(member) ?? new Set<Waiter>();
      const waiting = new Lifetime(signal);
      const admit = (reservation: Reservation): void => {
        resolve(reservation);
        waiting.end();
      };
      const waiter = { bytes: Math.min(bytes, this.maxAnswerBytes), admit };
      this.#queues.set(caller, queue);
      queue.byMember.set(member, waiters.add(waiter));
      queue.size++;
      this.#waiting++;
      waiting.defer(() => {
        waiters.delete(waiter);
        if (waiters.size === 0) queue.byMember.delete(member);
        if (--queue.size === 0) this.#queues.delete(caller);
        this.#waiting--;
        reject(waiting.signal.reason);
      });
      this.#admitAll();
    });
  }

  #admitAll(): void {
    // Reclaiming releases a reservation, which leads back here.
    if (this.#isAdmitting) return;
    this.#isAdmitting = true;
    try {
      while (this.#admitNext());
    } finally {
      this.#isAdmitting = false;
    }
  }

  #admitNext(): boolean {
    const { maxBytes } = this.#options;
    for (const [caller, queue] of this.#queues) {
      const next = this.#nextOf(queue);
      if (!next || !this.#makeRoomFor(caller)) continue;
      if (!this.#reclaimUntil(() => this.#bytes < maxBytes * parts.all)) return false;
      const { member, waiter } = next;
      moveToEnd(this.#queues, caller);
      moveToEnd(queue.byMember, member);
      waiter.admit(this.#reservationOf({ bytes: waiter.bytes, caller, member }));
      return true;
    }
    return false;
  }

  #nextOf({ byMember }: Queue): { member: string; waiter: Waiter } | undefined {
    for (const [member, [waiter]] of byMember)
      if (waiter && (this.#ofMember.get(member) ?? 0) < this.#options.maxBytes * parts.member)
        return { member, waiter };
    return undefined;
  }

  #makeRoomFor(caller: string): boolean {
    const hasRoom = (): boolean => (this.#ofCaller.get(caller) ?? 0) < this.#options.maxBytes * parts.caller;
    if (hasRoom()) return true;
    for (const [charge, reclaim] of this.#stalled) if (charge.caller === caller && !hasRoom()) reclaim();
    return hasRoom();
  }

  #reclaimUntil(hasRoom: () => boolean): boolean {
    for (const reclaimable of [this.#parked, this.#stalled]) {
      for (const reclaim of reclaimable.values()) {
        if (hasRoom()) return true;
        reclaim();
      }
    }
    return hasRoom();
  }

  #mayGrow({ member = '' }: Charge, more: number): boolean {
    const { maxBytes } = this.#options;
    if ((this.#ofMember.get(member) ?? 0) + more > maxBytes * (parts.member + parts.answer)) return false;
    // Room that is reclaimed for this read must not go to one that waits.
    this.#isAdmitting = true;
    try {
      return this.#reclaimUntil(() => this.#bytes + more <= maxBytes);
    } finally {
      this.#isAdmitting = false;
    }
  }

  #count({ bytes, caller, member }: Charge, sign: 1 | -1): void {
    this.#bytes += sign * bytes;
    if (caller !== undefined) addTo(this.#ofCaller, caller, sign * bytes);
    if (member !== undefined) addTo(this.#ofMember, member, sign * bytes);
  }

  #reservationOf(charge: Charge): Reservation {
    const { caller } = charge;
    let isReleased = false;
    let cancelStall = (): void => {};
    const change = (to: Partial<Charge>): void => {
      cancelStall();
      this.#parked.delete(charge);
      this.#stalled.delete(charge);
      this.#count(charge, -1);
      this.#count(Object.assign(charge, to), 1);
    };
    const release = (): void => {
      isReleased = true;
      change({ bytes: 0 });
      this.#admitAll();
    };
    const offer = (reclaimable: Map<Charge, () => void>, onReclaim: () => void): void => {
      reclaimable.set(charge, () => {
        release();
        onReclaim();
      });
      this.#admitAll();
    };
    this.#count(charge, 1);
    return {
      tryGrow: (bytes) => {
        if (isReleased || (bytes > charge.bytes && !this.#mayGrow(charge, bytes - charge.bytes))) return false;
        if (bytes > charge.bytes) change({ bytes });
        return true;
      },
      settle: (bytes) => {
        if (!isReleased) change({ bytes, member: undefined });
        this.#admitAll();
      },
      park: (onReclaim) => {
        if (isReleased) return;
        change({ caller: undefined });
        offer(this.#parked, onReclaim);
      },
      send: (onReclaim) => {
        if (isReleased) return;
        change({ caller });
        cancelStall = this.#options.clock.after(stallMs, () => offer(this.#stalled, onReclaim));
      },
      release,
    };
  }
}

function addTo(sums: Map<string, number>, key: string, bytes: number): void {
  const sum = (sums.get(key) ?? 0) + bytes;
  if (sum === 0) sums.delete(key);
  else sums.set(key, sum);
}

function moveToEnd<T>(map: Map<string, T>, key: string): void {
  const value = map.get(key);
  if (map.delete(key)) map.set(key, value as T);
}
