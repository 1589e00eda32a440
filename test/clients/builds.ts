import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { type ProgramName, type Recipe, recipes } from './recipes.ts';

/** The command that starts a program, or why it cannot be built here. */
export type Build = { command: string[] } | { missing: string };

type Sources = Map<string, Buffer>;

const execute = promisify(execFile);

const CACHE = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'wildgate', 'clients');
const LEFT_BY_TOOLS = /^(target|__pycache__)\//;

export const build = (name: ProgramName, progress?: (line: string) => void): Promise<Build> =>
  buildRecipe(name, recipes[name], progress);

/**
 * Builds a program unless the cache has it. Builds are keyed by content and toolchain, so all checkouts share them.
 * A missing toolchain is an answer for users, and an error when CI is set.
 */
export async function buildRecipe(name: string, recipe: Recipe, progress?: (line: string) => void): Promise<Build> {
  if ('installed' in recipe) return { command: recipe.installed };

  const versions = await Promise.all(recipe.toolchain.map(versionOf));
  const absent = recipe.toolchain.filter((_, index) => versions[index] === undefined).map(([tool]) => tool);
  if (absent.length > 0) {
    const missing = `${name} needs ${absent.join(' and ')} on PATH`;
    if (process.env.CI) throw new Error(`${missing}. CI is set, so it may not be skipped.`);
    return { missing };
  }

  const sources = await readSources(name);
  const output = join(CACHE, `${name}-${digest([versions, recipe.pins, [...sources]])}`);
  if (!existsSync(output)) {
    const began = performance.now();
    progress?.(`Building ${name} into ${output} (only this once)...`);
    await stage(sources, output, (folders) => recipe.build({ ...folders, intermediates: join(CACHE, name), run }));
    progress?.(`Built ${name} in ${Math.round((performance.now() - began) / 1000)} s.`);
  }
  return { command: recipe.command(output) };
}

/** The result arrives whole, by a rename, so processes that build at once need no lock. */
async function stage(
  sources: Sources,
  destination: string,
  make: (folders: { source: string; output: string }) => Promise<unknown>,
): Promise<void> {
  await mkdir(CACHE, { recursive: true });
  const staging = await mkdtemp(join(CACHE, 'staging-'));
  const folders = { source: join(staging, 'source'), output: join(staging, 'output') };
  try {
    await Promise.all([mkdir(folders.source), mkdir(folders.output)]);
    await writeSources(sources, folders.source);
    await make(folders);
    await rename(folders.output, destination).catch((error: unknown) => {
      if (!existsSync(destination)) throw error;
    });
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

async function readSources(name: string): Promise<Sources> {
  const folder = fileURLToPath(import.meta.resolve(`#package/test/clients/${name}`));
  const entries = existsSync(folder) ? await readdir(folder, { recursive: true, withFileTypes: true }) : [];
  const files = entries
    .filter((file) => file.isFile())
    .map((file) => relative(folder, join(file.parentPath, file.name)));
  const sources: Sources = new Map();
  for (const file of files.sort()) if (!LEFT_BY_TOOLS.test(file)) sources.set(file, await readFile(join(folder, file)));
  return sources;
}

async function writeSources(sources: Sources, folder: string): Promise<void> {
  for (const [file, content] of sources) {
    await mkdir(dirname(join(folder, file)), { recursive: true });
    await writeFile(join(folder, file), content);
  }
}

function digest(inputs: unknown): string {
  return createHash('sha256').update(JSON.stringify(inputs)).digest('hex').slice(0, 16);
}

function versionOf([tool, ...args]: string[]): Promise<string | undefined> {
  return execute(tool!, args).then(
    ({ stdout }) => stdout,
    () => undefined,
  );
}

async function run(command: string, ...args: string[]): Promise<string> {
  // The error quotes standard error already, but Maven explains itself on standard output.
  const { stdout } = await execute('nice', [command, ...args], { maxBuffer: Infinity }).catch(
    (error: Error & { stdout: string }) => {
      throw new Error(`${error.message}${error.stdout}`);
    },
  );
  return stdout;
}
