import { createHash } from 'node:crypto';

/** Choices that depend only on the seed. */
export class Random {
  readonly #seed: string;
  #count = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  chance(probability: number): boolean {
    return this.#next() < probability;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[Math.floor(this.#next() * choices.length)] as T;
  }

  /** One of the choices with this probability, and else nothing. */
  maybe<T>(probability: number, choices: readonly T[]): T | undefined {
    return this.chance(probability) ? this.pick(choices) : undefined;
  }

  #next(): number {
    return (
      createHash('md5')
        .update(`${this.#seed} ${this.#count++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    );
  }
}
