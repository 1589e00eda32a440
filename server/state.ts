/** The state folder: the CA, the serving certificate, the keys, and where the gateway last listened. */
import { randomUUID, X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { z } from 'zod';
import { type Keys, newKeys, parseKeys } from '../auth/keys.ts';
import { defaultStateDir, type Settings } from '../config/schema.ts';
import { SettingsError } from '../config/settings-error.ts';
import { decodeText } from '../lib/codec/text.ts';
import { messageOf } from '../lib/kube/status.ts';
import type { KeyPair } from './certificates.ts';

export type StateSettings = Pick<Settings, 'stateDir' | 'keysFile' | 'tlsCertFile' | 'tlsKeyFile' | 'tlsCaFile'>;

const renewBeforeExpiryMs = 30 * 24 * 3600 * 1000;
const lockWaitMs = 5000;
/** Slow to load, and the commands that only read the state never need it. */
const certificates = () => import('./certificates.ts');
const asJson = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

export class State {
  readonly folder: string;
  readonly keysFile: string;
  readonly caFile: string;
  readonly #settings: StateSettings;

  constructor(settings: StateSettings) {
    this.#settings = settings;
    this.folder = settings.stateDir ?? defaultStateDir();
    this.keysFile = settings.keysFile ?? join(this.folder, 'keys.json');
    this.caFile = join(this.folder, 'ca.pem');
  }

  async keys(): Promise<Keys> {
    const text = await readIfExists(this.keysFile);
    if (text !== undefined) return parseKeys(this.keysFile, text);
    throw new SettingsError(
      this.#hasBeenUsed()
        ? `${this.keysFile} is missing, though ${this.folder} has been used. Restore it from a backup. Or make new keys with \`wildgate init\`: every token issued so far then stops working.`
        : `There are no keys at ${this.keysFile}. Run \`wildgate serve\` first, or pass the --state-dir that it runs with.`,
    );
  }

  /**
   * Creates the keys and, with `withAuthority`, the CA, unless they exist. Returns a warning for each one that replaces
   * a lost file. The keys are written first, so that a replica that starts concurrently does not think them lost.
   */
  async ensureSecrets({ withAuthority }: { withAuthority: boolean }): Promise<string[]> {
    const wasUsed = this.#hasBeenUsed();
    const isLost = (path: string): boolean => wasUsed && !existsSync(path);
    const replaced = (path: string, what: string, effect: string): string =>
      `${path} was missing, though ${this.folder} has been used, so it now holds ${what}. ${effect} ` +
      'Restore the file from a backup and restart the gateway, or give each client a new kubeconfig.';
    const warnings = [
      isLost(this.keysFile) && replaced(this.keysFile, 'new keys', 'Every token issued so far gets 401.'),
      withAuthority &&
        isLost(this.caFile) &&
        replaced(this.caFile, 'a new CA', "Every kubeconfig printed so far rejects the gateway's certificate."),
    ];
    // Fail on a damaged file before replacing a lost one. Otherwise the warning about the lost one would never be
    // shown.
    if (withAuthority && existsSync(this.caFile))
      checkKeyPair(this.caFile, splitPem(await readConfiguredFile(this.caFile)));
    parseKeys(this.keysFile, await readOrCreate(this.keysFile, async () => asJson(newKeys())));
    if (withAuthority) await this.#ensureAuthority();
    return warnings.filter((warning) => warning !== false);
  }

  /** Whether the folder once held keys and a CA: these files are written only after them. */
  #hasBeenUsed(): boolean {
    return ['ca.crt', 'serving.pem', 'server.json'].some((name) => existsSync(join(this.folder, name)));
  }

  /** Changes the keys under a lock, so that of two commands at once neither undoes the other's revocation. */
  async updateKeys(change: (keys: Keys) => Keys): Promise<void> {
    // Missing keys are reported as such, and not as a lock that cannot be made.
    await this.keys();
    const lockFile = `${this.keysFile}.lock`;
    await lock(lockFile);
    try {
      await writeAtomically(this.keysFile, asJson(change(await this.keys())), rename);
    } finally {
      await rm(lockFile, { force: true });
    }
  }

  /** A certificate and its key share one file, so that replicas that start together cannot mix two pairs. */
  async #ensureAuthority(): Promise<KeyPair> {
    const create = async (): Promise<string> => joinPem(await (await certificates()).createAuthority('wildgate'));
    const ca = checkKeyPair(this.caFile, splitPem(await readOrCreate(this.caFile, create)));
    const publicFile = join(this.folder, 'ca.crt');
    if ((await readIfExists(publicFile)) !== ca.cert) await writeAtomically(publicFile, ca.cert, rename);
    return ca;
  }

  /** The configured certificate, or one of the gateway's own that covers `hosts`. */
  async servingCertificate(hosts: readonly string[]): Promise<KeyPair> {
    const { tlsCertFile, tlsKeyFile } = this.#settings;
    if (tlsCertFile && tlsKeyFile)
      return checkKeyPair(tlsCertFile, {
        cert: await readConfiguredFile(tlsCertFile),
        key: await readConfiguredFile(tlsKeyFile),
      });

    const ca = await this.#ensureAuthority();
    const servingFile = join(this.folder, 'serving.pem');
    const stored = splitPem((await readIfExists(servingFile)) ?? '');
    if (isReusable(stored, ca, hosts)) return stored;
    const serving = await (await certificates()).issueServing(ca, [...hosts]);
    await writeAtomically(servingFile, joinPem(serving), rename);
    return serving;
  }

  /**
   * Saves the gateway's URL and CA for `wildgate kubeconfig`. A failed write is ignored, as that also takes `--server`.
   */
  async saveServerInfo(url: string): Promise<void> {
    const { tlsCertFile, tlsCaFile } = this.#settings;
    const ca = tlsCertFile ? ((tlsCaFile && (await readConfiguredFile(tlsCaFile))) ?? null) : undefined;
    await writeAtomically(join(this.folder, 'server.json'), asJson({ formatVersion: 1, url, ca }), rename).catch(
      () => {},
    );
  }

  /** The CA with which API servers verify this gateway, unless their system's trust store does. */
  async servingCa(): Promise<string | undefined> {
    const { tlsCertFile, tlsCaFile } = this.#settings;
    if (tlsCaFile) return readConfiguredFile(tlsCaFile);
    return tlsCertFile ? undefined : (await this.#ensureAuthority()).cert;
  }

  /** Where the gateway last listened. */
  async announcedUrl(): Promise<string | undefined> {
    return (await this.#announcement()).url;
  }

  /** The CA that the gateway's clients need, if any. Throws rather than give one with which they cannot connect. */
  async clientCa(): Promise<string | undefined> {
    const { tlsCertFile, tlsCaFile } = this.#settings;
    if (tlsCaFile) return checkCertificates(tlsCaFile, await readConfiguredFile(tlsCaFile), 'Restore or replace it.');
    const { url, ca } = await this.#announcement();
    if (tlsCertFile || ca === null) return undefined;
    if (ca !== undefined)
      return checkCertificates('The tlsCaFile that the gateway started with', ca, 'Mend it, and restart the gateway.');

    const publicFile = join(this.folder, 'ca.crt');
    const hasAuthority = existsSync(this.caFile);
    const fix = hasAuthority
      ? `Run \`wildgate init\`, which writes it again from ${this.caFile}.`
      : `Restore it, or ${this.caFile} and then run \`wildgate init\`.`;
    const text = await readIfExists(publicFile);
    // Keys alone are enough to issue tokens for a gateway whose certificate the system trusts.
    if (text === undefined && !hasAuthority && url === undefined) return undefined;
    if (text === undefined)
      throw new SettingsError(`${publicFile} is missing, so no client could verify the gateway. ${fix}`);
    checkCertificates(publicFile, text, fix);
    // Whoever issues tokens need not be allowed to read the CA's key.
    const { cert } = splitPem(await readConfiguredFile(this.caFile).catch(() => ''));
    if (!text.includes(cert.trim()))
      throw new SettingsError(`${publicFile} is not the gateway's CA, so no client could verify the gateway. ${fix}`);
    return text;
  }

  async #announcement(): Promise<Partial<z.infer<typeof announcementSchema>>> {
    const path = join(this.folder, 'server.json');
    return parseAnnouncement(path, await readIfExists(path));
  }
}

function checkCertificates(what: string, pem: string, fix: string): string {
  const blocks = pem.split(/(?=-----BEGIN CERTIFICATE-----)/).filter((block) => block.includes('-----BEGIN CERT'));
  try {
    for (const block of blocks.length > 0 ? blocks : [pem]) new X509Certificate(block);
    return pem;
  } catch {
    throw new SettingsError(`${what} is not a whole certificate in PEM, so no client could verify the gateway. ${fix}`);
  }
}

/** The content of server.json. A `ca` of null means that clients use the system's trust store. */
const announcementSchema = z.object({ formatVersion: z.literal(1), url: z.string(), ca: z.string().nullish() });

function parseAnnouncement(path: string, text: string | undefined): Partial<z.infer<typeof announcementSchema>> {
  try {
    return text === undefined ? {} : announcementSchema.parse(JSON.parse(text));
  } catch {
    throw new SettingsError(
      `${path} is damaged or from a newer release. Start \`wildgate serve\` again, which rewrites it.`,
    );
  }
}

export const readConfiguredFile = (path: string): Promise<string> =>
  readFile(path)
    .then(decodeText)
    .catch((error: unknown) => {
      throw new SettingsError(`Cannot read ${path}: ${messageOf(error)}. Check the path and its permissions.`, {
        cause: error,
      });
    });

const readIfExists = (path: string): Promise<string | undefined> =>
  readConfiguredFile(path).catch((error: Error) =>
    (error.cause as NodeJS.ErrnoException).code === 'ENOENT' ? undefined : Promise.reject(error),
  );

/** Reads the file, creating it if it is missing. Processes that race to create it all get the winner's content. */
async function readOrCreate(path: string, create: () => Promise<string>): Promise<string> {
  if ((await readIfExists(path)) === undefined) {
    await writeAtomically(path, await create(), (from, to) =>
      link(from, to).catch((error: NodeJS.ErrnoException) =>
        error.code === 'EEXIST' ? undefined : Promise.reject(error),
      ),
    );
  }
  return readConfiguredFile(path);
}

/** Creates the file, once no other process has it. */
async function lock(path: string): Promise<void> {
  for (const deadline = Date.now() + lockWaitMs; Date.now() < deadline; await delay(20)) {
    try {
      return await writeFile(path, '', { flag: 'wx' });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST')
        throw new SettingsError(
          `Cannot write ${path}: ${messageOf(error)}. If the keys are mounted from a Secret, change a copy and replace the Secret.`,
        );
    }
  }
  throw new SettingsError(`Another command is changing the keys. If none is running, delete ${path}.`);
}

/** Writes a temporary file with mode 0600 and moves it to `path`, so that no reader sees partial content. */
async function writeAtomically(
  path: string,
  content: string,
  moveIntoPlace: (from: string, to: string) => Promise<void>,
): Promise<void> {
  const temporary = `${path}.${randomUUID()}`;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(temporary, content, { mode: 0o600, flush: true });
    await moveIntoPlace(temporary, path);
  } catch (error) {
    throw new SettingsError(
      `Cannot write ${path}: ${messageOf(error)}. Pass a --state-dir that the gateway may write to.`,
    );
  } finally {
    await rm(temporary, { force: true }).catch(() => {});
  }
}

const joinPem = ({ cert, key }: KeyPair): string => cert + key;

function splitPem(pem: string): KeyPair {
  const at = Math.max(pem.indexOf('-----BEGIN PRIVATE KEY-----'), 0);
  return { cert: pem.slice(0, at), key: pem.slice(at) };
}

function checkKeyPair(path: string, pair: KeyPair): KeyPair {
  try {
    new X509Certificate(pair.cert);
    createSecureContext(pair);
    return pair;
  } catch (error) {
    throw new SettingsError(
      `${path} is not a certificate with its key in PEM (${messageOf(error)}). Restore or replace it.`,
    );
  }
}

/** Whether a stored serving certificate is signed by `ca`, covers `hosts`, and is not yet due for renewal. */
function isReusable(pair: KeyPair, ca: KeyPair, hosts: readonly string[]): boolean {
  try {
    const certificate = new X509Certificate(checkKeyPair('', pair).cert);
    const covers = (host: string): boolean =>
      Boolean(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host));
    return (
      certificate.verify(new X509Certificate(ca.cert).publicKey) &&
      Date.parse(certificate.validTo) - Date.now() > renewBeforeExpiryMs &&
      hosts.every(covers)
    );
  } catch {
    return false;
  }
}
