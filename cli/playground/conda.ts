/** Installs etcd, kube-apiserver and kubectl from conda-forge. */
import { join } from 'node:path';
import { runChild } from './child.ts';

export const CONDA_PACKAGES = ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd=3.4.16'];

/** Installs the packages from conda-forge in the empty folder `staging`. Returns the folder of their programs. */
export async function installFromConda(
  micromamba: string,
  staging: string,
  { env, signal }: { env: NodeJS.ProcessEnv; signal?: AbortSignal },
): Promise<string> {
  const prefix = join(staging, 'environment');
  const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  await runChild(micromamba, [...args, ...CONDA_PACKAGES], {
    title: 'micromamba',
    log: join(staging, 'micromamba.log'),
    // A private package cache: concurrent installs share nothing, and it is deleted with the staging folder.
    env: { ...env, CONDA_PKGS_DIRS: join(staging, 'packages') },
    signal,
  });
  return join(prefix, 'bin');
}
