/** Finds or installs the programs that local clusters need, and finds kcp. */
import { accessSync, constants, statSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { CONDA_PACKAGES, installFromConda } from './conda.ts';
import { type Archive, installFromArchive, releasedArchive } from './envtest.ts';

/** Absolute paths of the programs that make a local cluster. */
export interface Binaries {
  etcd: string;
  kubeApiserver: string;
  kubectl: string;
}

export interface FindOptions {
  /** Called with a line of progress before each download. */
  progress?: (line: string) => void;
  signal?: AbortSignal;
  /** Where KUBEBUILDER_ASSETS, PATH and XDG_CACHE_HOME are read. Default: this process's environment. */
  env?: NodeJS.ProcessEnv;
  /** Default: the Kubernetes project's release for this machine. */
  archive?: Archive;
}

interface Installer {
  name: string;
  /** Installs into the empty folder `staging`, and returns the folder that holds the programs. */
  install(staging: string): Promise<string>;
}

const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl'];

/**
 * Finds the programs in KUBEBUILDER_ASSETS, on PATH or in the cache, in that order. If one is missing, fills the cache:
 * from conda-forge when micromamba is on PATH, otherwise or failing that from the envtest release archive.
 */
export async function findBinaries(options: FindOptions = {}): Promise<Binaries> {
  const { progress, signal, env = process.env } = options;
  const cache = resolve(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'wildgate', 'kubernetes-1.34');
  const folders = [env.KUBEBUILDER_ASSETS ?? '', ...pathFolders(env), cache];
  const present = locate(folders);
  if (present) return present;

  const failures: string[] = [];
  for (const installer of installers(env, options)) {
    progress?.(`Fetching etcd, kube-apiserver and kubectl from ${installer.name} into ${cache} (only this once)...`);
    try {
      await fillCache(cache, installer);
      const installed = locate(folders);
      if (installed) return installed;
      throw new Error(`the programs in ${cache} may not be executed`);
    } catch (error) {
      signal?.throwIfAborted();
      failures.push(
        `Fetching from ${installer.name} failed: ${error instanceof Error ? error.message : String(error)}.`,
      );
    }
  }
  const missing = PROGRAMS.filter((program) => !findProgram(program, folders));
  throw new Error(
    `Local clusters need ${missing.join(', ')}, and no way to get that worked. ${failures.join(' ')} ` +
      'Set KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver and kubectl; or put them on PATH; ' +
      `or install micromamba, so that ${CONDA_PACKAGES.join(' ')} can come from conda-forge; ` +
      "or allow downloads from the Kubernetes project's releases on GitHub.",
  );
}

export function findOnPath(program: string, env: NodeJS.ProcessEnv = process.env): string | undefined {
  return findProgram(program, pathFolders(env));
}

/** The kcp that KCP_BIN names, or else the one on PATH. */
export function findKcp(env: NodeJS.ProcessEnv = process.env): string {
  const binary = env.KCP_BIN ? resolve(env.KCP_BIN) : findOnPath('kcp', env);
  if (binary && isExecutable(binary)) return binary;
  throw new Error(
    `${binary ? `KCP_BIN names ${binary}, which is not a program` : 'There is no kcp on PATH'}. ` +
      'Get one from https://github.com/kcp-dev/kcp/releases, and put it on PATH or set KCP_BIN to its path.',
  );
}

function* installers(env: NodeJS.ProcessEnv, { archive, signal }: FindOptions): Generator<Installer> {
  const micromamba = findOnPath('micromamba', env);
  if (micromamba) {
    yield { name: 'conda-forge', install: (staging) => installFromConda(micromamba, staging, { env, signal }) };
  }
  yield {
    name: 'the envtest release archive',
    install: (staging) =>
      installFromArchive(archive ?? releasedArchive(process.platform, process.arch), staging, signal),
  };
}

/** Moves each program into the cache with an atomic rename, so concurrent installs need no lock. */
async function fillCache(cache: string, installer: Installer): Promise<void> {
  await mkdir(cache, { recursive: true });
  const staging = await mkdtemp(join(cache, 'staging-'));
  try {
    const installed = await installer.install(staging);
    const lacking = PROGRAMS.filter((program) => !findProgram(program, [installed]));
    if (lacking.length > 0) throw new Error(`it did not supply ${lacking.join(', ')}`);
    for (const program of PROGRAMS) await rename(join(installed, program), join(cache, program));
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

function locate(folders: string[]): Binaries | undefined {
  const kubeApiserver = findProgram('kube-apiserver', folders);
  if (!kubeApiserver) return undefined;
  // Prefer the programs beside kube-apiserver, whose versions are most likely to match.
  const [etcd, kubectl] = ['etcd', 'kubectl'].map((name) => findProgram(name, [dirname(kubeApiserver), ...folders]));
  return etcd && kubectl ? { etcd, kubeApiserver, kubectl } : undefined;
}

function pathFolders(env: NodeJS.ProcessEnv): string[] {
  return env.PATH?.split(delimiter) ?? [];
}

function findProgram(program: string, folders: string[]): string | undefined {
  return folders
    .filter((folder) => folder !== '')
    .map((folder) => resolve(folder, program))
    .find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
