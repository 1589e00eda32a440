/** Runs a kubeconfig's credential plugin, once. */
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename, delimiter, resolve } from 'node:path';
import { promisify, stripVTControlCharacters } from 'node:util';
import type { Connection, Credentials, ExecPlugin } from './connection.ts';

interface ExecCredential {
  status?: { token?: string; clientCertificateData?: string; clientKeyData?: string; expirationTimestamp?: string };
}

/** `expiresAt` is infinite when the plugin gives no end. */
export type PluginCredentials = Credentials & { expiresAt: number };

const timeoutMs = 30_000;
const maxQuotedCharacters = 500;

/** Windows adds extensions to a command's name, so there only a run can tell. */
export function isInstalled({ command, env }: ExecPlugin): boolean {
  const path = env.findLast(({ name }) => name === 'PATH')?.value ?? process.env.PATH ?? '';
  return process.platform === 'win32' || path.split(delimiter).some((folder) => existsSync(resolve(folder, command)));
}

export const notInstalled = ({ command, installHint }: ExecPlugin): string =>
  `its credential plugin ${command} is not installed${installHint ? ` (${oneLine(installHint)})` : ''}`;

/** The value of `KUBERNETES_EXEC_INFO`. */
export function execInfo({ apiVersion, provideClusterInfo, config }: ExecPlugin, connection: Connection): string {
  const cluster = {
    server: connection.origin + connection.basePath,
    'tls-server-name': connection.serverName,
    'insecure-skip-tls-verify': connection.insecure || undefined,
    'certificate-authority-data': connection.ca && Buffer.from(connection.ca).toString('base64'),
    'proxy-url': connection.proxyUrl,
    'disable-compression': connection.disableCompression || undefined,
    config: config ?? null,
  };
  const spec = { cluster: provideClusterInfo ? cluster : undefined, interactive: false };
  return JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }, (_key, value: unknown) =>
    typeof value === 'bigint' ? Number(value) : value,
  );
}

export async function runExecPlugin(plugin: ExecPlugin, info: string): Promise<PluginCredentials> {
  const own = Object.fromEntries(plugin.env.map(({ name, value }) => [name, value]));
  const env = { ...process.env, ...own, KUBERNETES_EXEC_INFO: info };
  const name = `its credential plugin ${basename(plugin.command)}`;
  let output: { stdout: string; stderr: string };
  try {
    const running = promisify(execFile)(plugin.command, plugin.args, {
      env,
      timeout: timeoutMs,
      killSignal: 'SIGKILL',
    });
    running.child.stdin?.end();
    output = await running;
  } catch (error) {
    // Node's own message repeats the arguments, which may hold a secret.
    const { code, signal, killed, stderr = '' } = error as Record<string, string | undefined>;
    if (code === 'ENOENT') throw new Error(notInstalled(plugin));
    throw new Error(`${name} ${killed && !code ? 'timed out' : `failed (${code ?? signal})`}${quoted(stderr, plugin)}`);
  }

  const status = statusOf(output.stdout) ?? {};
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp = '' } = status;
  if (!token && !(cert && key))
    throw new Error(`${name} printed no ExecCredential with a token or a certificate${quoted(output.stderr, plugin)}`);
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

const secretName = /secret|token|passw|key|credential/i;

/**
 * The end of a plugin's standard error, for a message that reaches clients. It lacks the values of variables and flags
 * that are named like secrets, and whatever looks like a token or a key.
 */
function quoted(stderr: string, { args, env }: ExecPlugin): string {
  const flags = args.flatMap((arg, index) => {
    const [, name, value = args[index + 1]] = /^(-[^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    return name ? [{ name, value }] : [];
  });
  const inherited = Object.entries(process.env).map(([name, value]) => ({ name, value }));
  let text = stderr;
  for (const { name, value = '' } of [...env, ...flags, ...inherited])
    if (secretName.test(name) && value.length >= 4) text = text.replaceAll(value, '[hidden]');
  text = text
    .replace(/\b(bearer\s+|(?:secret|token|password)"?(?:=|": *"))[^\s"&]+/gi, '$1[hidden]')
    .replace(/[\w+/=.-]{32,}/g, (word) => (/\d/.test(word) && /[\w+=-]{24}/.test(word) ? '[hidden]' : word));
  return text.trim() && `: ${oneLine(text)}`;
}

const oneLine = (text: string): string =>
  stripVTControlCharacters(text)
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .replace(/\.$/, '')
    .slice(-maxQuotedCharacters);
