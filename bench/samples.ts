/** The value that `share` of the samples do not exceed. */
export function quantile(samples: ArrayLike<number>, share: number): number {
  const sorted = Float64Array.from(samples).sort();
  const value = sorted[Math.max(Math.ceil(share * sorted.length) - 1, 0)];
  if (value === undefined) throw new RangeError('there are no samples');
  return value;
}

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const median = (samples: ArrayLike<number>): number => quantile(samples, 0.5);

/** Samples every subject once a round, each round starting with another, so that a noisy spell hits all alike. */
export async function interleave<Subject, Sample>(
  subjects: readonly Subject[],
  rounds: number,
  take: (subject: Subject) => Promise<Sample>,
): Promise<{ subject: Subject; samples: Sample[] }[]> {
  const results = subjects.map((subject) => ({ subject, samples: [] as Sample[] }));
  for (let round = 0; round < rounds; round++) {
    const first = round % results.length;
    for (const { subject, samples } of [...results.slice(first), ...results.slice(0, first)])
      samples.push(await take(subject));
  }
  return results;
}

/** Pairs two subjects' samples by their round. */
export const byRound = <Sample>(ours: Sample[], theirs: Sample[]): [Sample, Sample][] =>
  ours.map((sample, round) => [sample, theirs[round] as Sample]);
