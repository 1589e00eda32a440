/** Creates the keys and the administrator's credentials of a local cluster. */
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createAuthority, issueClient, issueServing, type KeyPair } from '../../server/certificates.ts';

export interface Credentials {
  /** Signs the serving certificate, and is trusted for client certificates. */
  authority: KeyPair;
  token: string;
  clientCertificate: KeyPair;
  /** The kube-apiserver flags that name the written files. */
  flags: string[];
}

const ADMIN = { user: 'admin', group: 'system:masters' };

/** Makes fresh keys and an administrator for one cluster, and writes into `dir` what its API server must read. */
export async function writeCredentials(name: string, dir: string): Promise<Credentials> {
  const authority = await createAuthority(`wildgate playground ${name}`);
  const serving = await issueServing(authority, ['127.0.0.1', 'localhost']);
  const clientCertificate = await issueClient(authority, ADMIN.user, [ADMIN.group]);
  const token = randomBytes(24).toString('base64url');

  const write = async (file: string, content: string): Promise<string> => {
    await writeFile(join(dir, file), content, { mode: 0o600 });
    return join(dir, file);
  };
  const signingKeyFile = await write('service-accounts.key', serviceAccountKey());
  const flags = [
    `--client-ca-file=${await write('ca.crt', authority.cert)}`,
    `--tls-cert-file=${await write('serving.crt', serving.cert)}`,
    `--tls-private-key-file=${await write('serving.key', serving.key)}`,
    `--token-auth-file=${await write('tokens.csv', `${token},${ADMIN.user},${ADMIN.user},${ADMIN.group}\n`)}`,
    `--service-account-key-file=${signingKeyFile}`,
    `--service-account-signing-key-file=${signingKeyFile}`,
  ];
  return { authority, token, clientCertificate, flags };
}

/** SEC 1, the one form of a private EC key from which kube-apiserver also reads the public half. */
function serviceAccountKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return privateKey.export({ type: 'sec1', format: 'pem' }).toString();
}
