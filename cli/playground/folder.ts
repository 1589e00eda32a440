/** Locks and clears the playground's folder. */
import { existsSync } from 'node:fs';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { isFree, reservePort } from './ports.ts';

/** A folder that this run has locked. The playground touches only the entries named here. */
export interface PlaygroundFolder {
  kubeconfig: string;
  /** Empty at first. For the servers' keys, data and logs. */
  data: string;
  release(): Promise<void>;
}

/**
 * Locks `dir` and clears what an earlier run left. Throws if another run holds it, or if other files are in the way.
 */
export async function lockFolder(dir: string): Promise<PlaygroundFolder> {
  // `runs` also marks the other two paths as the playground's, so it is in the same folder and is deleted with them.
  const own = (name: string): string => resolve(dir, 'playground', name);
  const [kubeconfig, data, runs] = [own('kubeconfig'), own('data'), own('.wildgate-runs')];
  const foreign = [kubeconfig, data].find((path) => existsSync(path));
  if (foreign && !existsSync(runs)) {
    throw new Error(`${foreign} was not made by a playground, which needs that name. Move it, or pass another --dir.`);
  }
  await mkdir(runs, { recursive: true }).catch((error: Error) => {
    throw new Error(`Cannot write in ${resolve(dir)}: ${error.message}. Pass a --dir that you may write to.`);
  });
  const release = await lock(runs, resolve(dir));
  for (const path of [kubeconfig, data]) await rm(path, { recursive: true, force: true, maxRetries: 5 });
  await mkdir(data, { mode: 0o700 });
  return { kubeconfig, data, release };
}

/**
 * Each run writes its own entry before it looks for others, so two runs cannot miss each other. An entry counts only
 * while its process lives and its port lock is held, because a process id alone may have been reused.
 */
async function lock(runs: string, dir: string): Promise<() => Promise<void>> {
  const reserved = await reservePort();
  const own = `${process.pid}-${reserved.lock}`;
  const release = (): Promise<void> => rm(join(runs, own), { force: true }).finally(() => reserved.release());
  await writeFile(join(runs, own), '');
  for (const entry of await readdir(runs)) {
    const [pid, port] = /^(\d+)-(\d+)$/.exec(entry)?.slice(1).map(Number) ?? [];
    if (entry === own || !pid || !port) continue;
    if (isAlive(pid) && !(await isFree(port))) {
      await release();
      throw new Error(`A playground is already running in ${dir}, as process ${pid}. Stop it, or pass another --dir.`);
    }
    await rm(join(runs, entry), { force: true });
  }
  return release;
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
