import { isLoopback } from '../upstream/proxy-choice.ts';

/** A kubeconfig's `cluster`, for a client of `server`. Within one host, compression costs CPU and saves nothing. */
export function clusterEntry(server: string, ca: string | undefined): Record<string, string | true | undefined> {
  return {
    server,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'disable-compression': isLoopback(URL.parse(server)?.hostname ?? '') || undefined,
  };
}
