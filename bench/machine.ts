import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, release, totalmem, type } from 'node:os';
import type { Binaries } from '../cli/playground/binaries.ts';
import { table } from './table.ts';

export const versionOf = (program: string, ...args: string[]): string =>
  /\d+\.\S+/.exec(execFileSync(program, args, { encoding: 'utf8' }))?.[0] ?? 'unknown';

/** The hardware and the versions, in Markdown. */
export function describeMachine({ etcd, kubeApiserver, kubectl }: Binaries, nodes: string[]): string {
  const facts = {
    CPU: cpus()[0]?.model.trim() ?? 'unknown',
    Cores: String(availableParallelism()),
    Memory: `${Math.round(totalmem() / 2 ** 30)} GiB`,
    Kernel: `${type()} ${release()}`,
    Node: nodes.map((node) => versionOf(node, '--version')).join(', '),
    'kube-apiserver': versionOf(kubeApiserver, '--version'),
    kubectl: versionOf(kubectl, 'version', '--client'),
    etcd: versionOf(etcd, '--version'),
  };
  return table(Object.keys(facts), [Object.values(facts)]);
}
