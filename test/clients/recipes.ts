import { existsSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findBinaries } from '../../cli/playground/binaries.ts';
import { CONDA_PACKAGES, installFromConda } from '../../cli/playground/conda.ts';

/** What a build may use. */
export interface Workshop {
  /** A throw-away copy of the program's folder. */
  source: string;
  /** Where the result goes. The folder is moved afterwards, so nothing may remember its path. */
  output: string;
  /** Kept between builds, for compiled dependencies. */
  intermediates: string;
  /** Gives the command's standard output. */
  run: (command: string, ...args: string[]) => Promise<string>;
}

/** How a program is made and started. Its sources are in the folder of its name. */
export type Recipe =
  | { installed: string[] }
  | {
      /** Commands that print the versions of the tools that the build needs. */
      toolchain: string[][];
      /** Whatever decides the result, besides the sources and the toolchain. */
      pins?: string[];
      build(workshop: Workshop): Promise<unknown>;
      command(output: string): string[];
    };

// Unoptimized code compiles much sooner. check.sh names the same flags, so that vet reuses the compiled packages.
export const GO_FLAGS = ['-trimpath', '-gcflags=all=-N -l -dwarf=false'];

// The fabric8 client falls back to HTTP without a word, so the tests ask its log whether a WebSocket was opened.
const LOG_WEBSOCKETS = '-Dorg.slf4j.simpleLogger.log.io.fabric8.kubernetes.client.dsl.internal=debug';

const controllerRuntime: Recipe = {
  toolchain: [['go', 'version']],
  pins: GO_FLAGS,
  build: ({ source, output, run }) =>
    run('go', 'build', '-C', source, ...GO_FLAGS, '-ldflags=-s -w', '-o', join(output, 'program')),
  command: (output) => [join(output, 'program')],
};

const kubeRs: Recipe = {
  toolchain: [['cargo', '--version']],
  async build({ source, output, intermediates, run }) {
    const folders = ['--path', source, '--root', output, '--target-dir', intermediates];
    await run('cargo', 'install', '--debug', '--locked', ...folders);
  },
  command: (output) => [join(output, 'bin', 'painter')],
};

const kopf: Recipe = {
  toolchain: [['python3', '--version']],
  async build({ source, output, run }) {
    await run('python3', '-m', 'venv', output);
    await run(join(output, 'bin', 'python'), '-m', 'pip', 'install', '-r', join(source, 'requirements.txt'));
    await copyFile(join(source, 'painter.py'), join(output, 'painter.py'));
  },
  command: (output) => [join(output, 'bin', 'python'), '-m', 'kopf', 'run', '-A', join(output, 'painter.py')],
};

const fabric8: Recipe = {
  toolchain: [
    ['javac', '--version'],
    ['mvn', '--quiet', '--version'],
  ],
  async build({ source, output, run }) {
    await run('mvn', '-B', '-f', source, 'compile', 'dependency:copy-dependencies', `-DoutputDirectory=${output}`);
    await run('jar', '--create', '--file', join(output, 'painter.jar'), '-C', join(source, 'target', 'classes'), '.');
  },
  command: (output) => ['java', LOG_WEBSOCKETS, '-cp', join(output, '*'), 'Painter'],
};

export function installWithConda({ source, run }: Workshop, prefix: string, ...args: string[]): Promise<string> {
  const create = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  return run('env', `CONDA_PKGS_DIRS=${join(source, 'packages')}`, 'micromamba', ...create, ...args);
}

/** A program that needs no library of its conda-forge package. */
const condaProgram = (program: string, pin: string): Recipe => ({
  toolchain: [['micromamba', '--version']],
  pins: [pin],
  async build(workshop) {
    const { source, output } = workshop;
    await installWithConda(workshop, join(source, 'environment'), '--no-deps', pin);
    await copyFile(join(source, 'environment', 'bin', program), join(output, program));
  },
  command: (output) => [join(output, program)],
});

const clientNode: Recipe = {
  installed: [process.execPath, fileURLToPath(import.meta.url.replace(/recipes(?=\.\w+$)/, 'client-node/painter'))],
};

const fromConda = (program: string): Recipe => ({
  toolchain: [['micromamba', '--version']],
  pins: CONDA_PACKAGES,
  async build({ source, output }) {
    const programs = await installFromConda('micromamba', source, { env: process.env });
    await copyFile(join(programs, program), join(output, program));
  },
  command: (output) => [join(output, program)],
});

const { kubeApiserver } = await findBinaries();

function controlPlane(program: string): Recipe {
  const besideApiServer = join(dirname(kubeApiserver), program);
  return existsSync(besideApiServer) ? { installed: [besideApiServer] } : fromConda(program);
}

export const recipes = {
  'controller-runtime': controllerRuntime,
  'kube-rs': kubeRs,
  helm: condaProgram('helm', 'kubernetes-helm=4.2.0'),
  prometheus: condaProgram('prometheus', 'prometheus=2.34.0'),
  kopf,
  fabric8,
  'client-node': clientNode,
  'kube-controller-manager': controlPlane('kube-controller-manager'),
  'kube-scheduler': controlPlane('kube-scheduler'),
} satisfies Record<string, Recipe>;

export type ProgramName = keyof typeof recipes;
