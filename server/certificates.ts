/** Creates the certificates of the gateway and the playground: CAs, serving certificates and client certificates. */
import { createPrivateKey, KeyObject, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

/** A certificate and its private key, both as PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

const ECDSA_P256 = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 24 * 60 * 60 * 1000;
const AUTHORITY_LIFETIME_MS = 3650 * DAY_MS;
// Apple's verifier refuses serving certificates that last longer than 825 days.
const LEAF_LIFETIME_MS = 820 * DAY_MS;
// A peer whose clock runs slightly behind must accept a certificate made just now.
const BACKDATE_MS = 5 * 60 * 1000;

/** Makes a self-signed authority that may sign leaves, but no further authorities. */
export async function createAuthority(name: string): Promise<KeyPair> {
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...serialAndValidity(AUTHORITY_LIFETIME_MS),
    name: subjectName(name),
    keys,
    signingAlgorithm: ECDSA_P256,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return toPem(certificate, keys);
}

/** Issues a serving certificate for `hosts`: DNS names and IP addresses, IPv6 without brackets. */
export async function issueServing(ca: KeyPair, hosts: string[]): Promise<KeyPair> {
  if (hosts.length === 0) throw new Error('A serving certificate needs at least one host name or IP address.');
  const names = hosts.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? 'ip' : 'dns', value }));
  // Verifiers read hosts from the alternative names alone, and a common name holds only 64 characters.
  return issue(ca, subjectName('wildgate serving certificate'), [
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(names),
  ]);
}

/** Issues a client certificate as Kubernetes reads one: the user is its common name, the groups its organizations. */
export async function issueClient(ca: KeyPair, user: string, groups: string[]): Promise<KeyPair> {
  return issue(ca, subjectName(user, groups), [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])]);
}

async function issue(ca: KeyPair, subject: x509.Name, purpose: x509.Extension[]): Promise<KeyPair> {
  const authority = new x509.X509Certificate(ca.cert);
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    ...serialAndValidity(LEAF_LIFETIME_MS),
    subject,
    issuer: authority.subjectName,
    publicKey: keys.publicKey,
    signingKey: await importSigningKey(ca.key),
    signingAlgorithm: ECDSA_P256,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(authority.publicKey),
      ...purpose,
    ],
  });
  return toPem(certificate, keys);
}

/** Values are given as typed strings, because the library reads `#`, `\` and quotes in plain ones as syntax. */
function subjectName(commonName: string, organizations: string[] = []): x509.Name {
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}

function serialAndValidity(lifetimeMs: number): x509.X509CertificateCreateParamsBase {
  const now = Date.now();
  return {
    // The leading byte keeps the number positive and its encoding minimal.
    serialNumber: `01${randomBytes(16).toString('hex')}`,
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(now + lifetimeMs),
  };
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ECDSA_P256, true, ['sign', 'verify']);
}

function importSigningKey(pem: string): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(pem).export({ type: 'pkcs8', format: 'der' });
  return webcrypto.subtle.importKey('pkcs8', der, ECDSA_P256, false, ['sign']);
}

function toPem(certificate: x509.X509Certificate, { privateKey }: webcrypto.CryptoKeyPair): KeyPair {
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
