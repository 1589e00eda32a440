// Runs a part of the tests on another version of Node or of Kubernetes, which it installs from conda-forge.
//   run.js node-lts | oldest-kubernetes [PATH...]    other paths under test/, in place of that part
import { spawnSync } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildRecipe } from '../clients/builds.ts';
import { installWithConda, type Recipe } from '../clients/recipes.ts';

interface Variant {
  recipe: Recipe;
  /** The environment that puts the installed programs to use. */
  variables(folder: string): NodeJS.ProcessEnv;
  paths: string[];
}

const toolchain = [['micromamba', '--version']];
const [NODE, KUBERNETES] = ['nodejs=26.10.0', 'kubernetes-server=1.17.2'];

const variants: Record<string, Variant> = {
  'node-lts': {
    recipe: {
      toolchain,
      pins: [NODE],
      build: (workshop) => installWithConda(workshop, join(workshop.output, 'node'), NODE),
      command: (output) => [join(output, 'node', 'bin')],
    },
    variables: (folder) => ({ PATH: folder + delimiter + process.env.PATH }),
    // What leans most on Node's own TLS, HTTP and threads.
    paths: [
      ...['async', 'codec'].map((name) => `lib/${name}/`),
      ...['connector', 'outages', 'transport', 'tunnel', 'upstream'].map((name) => `upstream/${name}`),
      ...['certificates', 'limits', 'listener'].map((name) => `server/${name}`),
      'auth/oidc',
      'routes/root',
      'routes/shared-watches',
    ],
  },
  'oldest-kubernetes': {
    recipe: {
      toolchain,
      pins: [KUBERNETES],
      async build(workshop) {
        const { output } = workshop;
        await installWithConda(workshop, join(output, 'server'), '--no-deps', KUBERNETES);
        // Without the flag, every server of this age would also listen on port 8080.
        const script = '#!/bin/sh\nexec "${0%/*}/server/bin/kube-apiserver" --insecure-port=0 "$@"\n';
        await writeFile(join(output, 'kube-apiserver'), script, { mode: 0o755 });
      },
      command: (output) => [output],
    },
    variables: (folder) => ({ KUBEBUILDER_ASSETS: folder }),
    paths: ['routes/list.test', 'routes/watch.test', 'routes/lifecycle', 'workspaces/claims'],
  },
};

const [name = '', ...paths] = process.argv.slice(2);
const variant = variants[name];
if (!variant) throw new Error(`Choose one of: ${Object.keys(variants).join(', ')}.`);
const built = await buildRecipe(name, variant.recipe, console.error);
if ('missing' in built) throw new Error(built.missing);

const runner = fileURLToPath(import.meta.resolve('#package/scripts/run-tests.js'));
const env = { ...process.env, ...variant.variables(built.command[0]!) };
process.exitCode =
  spawnSync('node', [runner, ...(paths.length > 0 ? paths : variant.paths)], { env, stdio: 'inherit' }).status ?? 1;
