/** The Go programs of test/clients/measured. They are built on first use, and CI never builds them. */
import { join } from 'node:path';
import { type Child, describeExit, logTail, startChild } from '../../cli/playground/child.ts';
import { type NamedServerAccess, writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { buildRecipe } from '../../test/clients/builds.ts';
import type { Bench } from '../benchmark.ts';

export interface Launch {
  program: 'plain' | 'multicluster' | 'informers';
  /** Its kubeconfig's contexts. The first is current. */
  contexts: NamedServerAccess[];
  args?: string[];
  env?: NodeJS.ProcessEnv;
}

/** Starts a program, which ends with the benchmark at the latest. */
export type StartProgram = (launch: Launch) => Promise<Child>;

/** Unlike the tests' clients these are optimized, since their CPU time counts. */
const flags = ['-trimpath', '-ldflags=-s -w'];

export async function buildPrograms(bench: Bench): Promise<StartProgram> {
  const built = await buildRecipe(
    'measured',
    {
      toolchain: [['go', 'version']],
      pins: flags,
      build: ({ source, output, run }) => run('go', 'build', '-C', source, ...flags, '-o', output, './...'),
      command: (output) => [output],
    },
    (line) => bench.progress(line),
  );
  if ('missing' in built) throw new Error("This benchmark's clients need go on PATH.");

  let started = 0;
  return async ({ program, contexts, args = [], env }) => {
    const files = join(bench.dir, `${program}-${started++}`);
    await writeKubeconfig(`${files}.kubeconfig`, contexts);
    const child = startChild(join(...built.command, program), args, {
      title: `The program ${program}`,
      log: `${files}.log`,
      env: { ...process.env, ...env, KUBECONFIG: `${files}.kubeconfig` },
    });
    bench.defer(() => child.kill());
    return child;
  };
}

/** Gives the result of `work`, or throws as soon as one of the programs ends. */
export function whileRunning<T>(programs: Child[], work: Promise<T>): Promise<T> {
  const failures = programs.map(async (program): Promise<never> => {
    const exit = await program.exited;
    throw new Error(`${program.title} ${describeExit(exit)}. Its log ends: ${await logTail(program)}.`);
  });
  return Promise.race([work, ...failures]);
}
