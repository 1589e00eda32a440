import { setTimeout as delay } from 'node:timers/promises';

export interface Pace {
  perSecond: number;
  seconds: number;
}

/** Starts `act` at even intervals, without waiting for the last one, so that a slow subject gets no less work. */
export function atPace<T>({ perSecond, seconds }: Pace, act: (turn: number) => Promise<T>): Promise<T[]> {
  return Promise.all(
    Array.from({ length: perSecond * seconds }, async (_, turn) => {
      await delay((turn * 1000) / perSecond);
      return act(turn);
    }),
  );
}
