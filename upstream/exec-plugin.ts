import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Connection, Credentials, ExecPlugin } from './connection.ts';

interface ExecCredential {
  status?: { token?: string; clientCertificateData?: string; clientKeyData?: string; expirationTimestamp?: string };
}

const timeoutMs = 30_000;

/** Runs a kubeconfig's credential plugin. `expiresAt` is infinite when the plugin gives no end. */
export async function runExecPlugin(
  plugin: ExecPlugin,
  connection: Connection,
): Promise<Credentials & { expiresAt: number }> {
  const cluster = {
    server: connection.origin + connection.basePath,
    'tls-server-name': connection.serverName,
    'insecure-skip-tls-verify': connection.insecure,
    'certificate-authority-data': connection.ca && Buffer.from(connection.ca).toString('base64'),
  };
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries(plugin.env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec }),
  };
  const running = promisify(execFile)(plugin.command, plugin.args, { env, timeout: timeoutMs, killSignal: 'SIGKILL' });
  running.child.stdin?.end();

  // Messages reach clients, so none repeats the plugin's arguments or output.
  const { stdout } = await running.catch(({ code, killed }: { code?: string | number; killed?: boolean }) => {
    throw new Error(
      `its credential plugin ${killed ? 'timed out' : `failed (${code})`}; run the plugin by hand to see why`,
    );
  });
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp = '' } = statusOf(stdout) ?? {};
  if (!token && !(cert && key))
    throw new Error('its credential plugin printed no ExecCredential with a token or a certificate');
  const expiresAt = Date.parse(expirationTimestamp);
  return { token, cert, key, expiresAt: Number.isNaN(expiresAt) ? Number.POSITIVE_INFINITY : expiresAt };
}

function statusOf(output: string): ExecCredential['status'] {
  try {
    return (JSON.parse(output) as ExecCredential).status;
  } catch {
    return undefined;
  }
}
