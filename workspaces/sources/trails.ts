import type { Clock } from '../../lib/async/clock.ts';
export class Trails {
  readonly clock: Clock;
  constructor(clock: Clock) {
    this.clock = clock;
  }
}
