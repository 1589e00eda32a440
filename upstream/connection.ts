import { createSecureContext } from 'node:tls';
import { SettingsError } from '../config/settings-error.ts';
import { messageOf } from '../lib/kube/status.ts';
import type { User } from '../lib/kube/user.ts';

export interface Credentials {
  token?: string;
  /** `username:password`, for basic authentication. */
  login?: string;
  cert?: string;
  key?: string;
}

export interface ExecPlugin {
  apiVersion: string;
  command: string;
  args: readonly string[];
  env: readonly { name: string; value: string }[];
  provideClusterInfo?: boolean;
  installHint?: string;
  /** The cluster's `client.authentication.k8s.io/exec` extension. */
  config?: unknown;
}

/** How to reach one API server and log in: a kubeconfig context, with its files read. */
export interface Connection extends Credentials {
  origin: string;
  /** Empty, or the server URL's path without a trailing slash. */
  basePath: string;
  ca?: string;
  insecure?: boolean;
  serverName?: string;
  /** Without it, the environment decides. It may hold a password. */
  proxyUrl?: string;
  disableCompression?: boolean;
  /** Never set beside other credentials. */
  exec?: ExecPlugin;
  as?: User;
  /** Why it cannot be used. Every request fails with this. */
  problem?: string;
}

export const authorizationOf = ({ token, login }: Credentials): string | undefined =>
  token ? `Bearer ${token}` : login && `Basic ${Buffer.from(login).toString('base64')}`;

/** Refuses what would fail every handshake, such as a certificate that was rotated ahead of its key. */
export function checkConnection(subject: string, { ca, cert, key, token }: Connection): void {
  try {
    if (ca !== undefined && !ca.includes('-----BEGIN ')) throw new Error('the CA is not PEM');
    if (token !== undefined && /[^ -~]/.test(token))
      throw new Error('the token has characters that no header can hold');
    if (!cert !== !key) throw new Error('a client certificate and its key go together');
    if (cert) createSecureContext({ cert, key });
  } catch (error) {
    throw new SettingsError(`The certificates or token of ${subject} cannot be used: ${messageOf(error)}.`);
  }
}
