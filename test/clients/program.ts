import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { startChild } from '../../cli/playground/child.ts';
import { eventually } from '../support/eventually.ts';
import { scratchFolder } from '../support/scratch.ts';
import { build } from './builds.ts';
import type { ProgramName } from './recipes.ts';

/** A real client, built and ready to start. */
export interface Program {
  command: string[];
  /** It runs until the test ends. If the test fails, its output is printed. */
  start(kubeconfig: string, ...args: string[]): Promise<Running>;
}

export interface Running {
  output(): Promise<string>;
  untilPrinted(pattern: RegExp): Promise<void>;
  kill(): Promise<void>;
}

/** A subtest that uses a program. It is reported as skipped where the program's toolchain is missing. */
export async function testWith(
  parent: Test,
  name: ProgramName,
  title: string,
  scenario: (t: Test, program: Program) => Promise<void>,
): Promise<void> {
  const built = await build(name);
  if ('missing' in built) return void parent.pass(`${name} ${title}`, { skip: built.missing });
  const { command } = built;
  await parent.test(`${name} ${title}`, (t) =>
    scenario(t, { command, start: (kubeconfig, ...args) => start(t, name, [...command, ...args], kubeconfig) }),
  );
}

export async function start(
  t: Test,
  title: string,
  [command, ...args]: string[],
  kubeconfig: string,
): Promise<Running> {
  const log = join(await scratchFolder(t), 'output.log');
  const child = startChild(command!, args, { title, log, env: { ...process.env, KUBECONFIG: kubeconfig } });
  const output = () => readFile(log, 'utf8');
  t.teardown(async () => {
    await child.kill();
    if (!t.passing()) console.error(`The output of ${title}:\n${await output()}`);
  });
  return {
    output,
    kill: () => child.kill(),
    async untilPrinted(pattern) {
      await eventually(async () => pattern.test(await output()));
    },
  };
}
