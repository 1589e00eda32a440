// Builds operators and runs their tests, in a network that has only loopback.
//   run.js [--build-only] [NAME...]    all operators, or the named ones
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { findBinaries } from '../../cli/playground/binaries.ts';
import { install, type Name, operatorNames } from './recipes.ts';
import { isOffline, WITHOUT_NETWORK } from './sandbox.ts';

const { values, positionals } = parseArgs({ options: { 'build-only': { type: 'boolean' } }, allowPositionals: true });
const unknown = positionals.find((name) => !operatorNames.includes(name as Name));
if (unknown) {
  console.error(`There is no test of "${unknown}". Choose from: ${operatorNames.join(', ')}.`);
  process.exit(2);
}
const names = positionals.length > 0 ? (positionals as Name[]) : operatorNames;

// All downloads come first, since the tests can make none.
await findBinaries();
const tools = await install('tools', console.error);
for (const name of names) await install(name, console.error);

if (!values['build-only']) {
  const runner = fileURLToPath(import.meta.resolve('#package/scripts/run-tests.js'));
  const tests = [process.execPath, runner, ...names.map((name) => `operators/${name}.test`)];
  // A new network would cut the tests off from a kcp that runs in this one.
  const [command, ...args] = isOffline() ? tests : [tools.program('bwrap'), ...WITHOUT_NETWORK, ...tests];
  process.exitCode = spawnSync(command!, args, { stdio: 'inherit' }).status ?? 1;
}
