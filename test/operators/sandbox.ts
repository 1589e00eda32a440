/** Stock operators listen on every address and may call out, so they run only where that reaches nothing. */
import { networkInterfaces } from 'node:os';

/** bubblewrap's arguments for a sandbox that differs only in its network. */
export const WITHOUT_NETWORK = ['--dev-bind', '/', '/', '--die-with-parent', '--unshare-net'];

const SYSTEM = ['/usr', '/bin', '/sbin', '/lib', '/lib64', '/sys', '/etc/passwd', '/etc/group', '/etc/ssl'];

/** Whether this process's network has only loopback. */
export const isOffline = (): boolean =>
  Object.values(networkInterfaces()).every((addresses = []) => addresses.every(({ internal }) => internal));

/** bubblewrap's arguments for a container: an empty root, the system's programs, and `mounts`, from inner to outer path. */
export const containerWith = (mounts: ReadonlyMap<string, string>): string[] => [
  ...'--die-with-parent --dev /dev --bind /proc /proc --dir /tmp --chdir /'.split(' '),
  ...SYSTEM.flatMap((path) => ['--ro-bind-try', path, path]),
  // A folder must be mounted before those beneath it.
  ...[...mounts.keys()].sort().flatMap((inner) => ['--bind', mounts.get(inner)!, inner]),
];
