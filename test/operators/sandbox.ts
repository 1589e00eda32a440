/** Stock operators listen on every address and may call out, so they run only where that reaches nothing. */
import { networkInterfaces } from 'node:os';

/** bubblewrap's arguments for a sandbox that differs in nothing yet. */
export const UNCONFINED = ['--dev-bind', '/', '/', '--die-with-parent'];

/** Whether this process's network has only loopback. */
export const isOffline = (): boolean =>
  Object.values(networkInterfaces()).every((addresses = []) => addresses.every(({ internal }) => internal));

/** bubblewrap's arguments that show `folder` where a Pod has its token. */
export const withTokenFolder = (folder: string): string[] => [
  ...UNCONFINED,
  ...['--tmpfs', '/run', '--ro-bind', folder, '/run/secrets/kubernetes.io/serviceaccount'],
];
