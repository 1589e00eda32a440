// Builds every program before the tests start, so that no test's time limit has to cover a compiler.
import { build } from './builds.ts';
import { type ProgramName, recipes } from './recipes.ts';

async function prepare(name: ProgramName): Promise<void> {
  try {
    const built = await build(name, console.error);
    if ('missing' in built) console.error(`${built.missing}, so its tests will be skipped.`);
  } catch (error) {
    console.error(`Could not build ${name}. ${(error as Error).message}`);
    process.exitCode = 1;
  }
}

await Promise.all((Object.keys(recipes) as ProgramName[]).map(prepare));
