/** One copy's kubeconfig and token, in a private folder. */
import { mkdtemp, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { stringify } from 'yaml';
import type { TokenRequest } from '../../auth/gateway-token.ts';
import { clusterEntry } from '../../server/cluster-entry.ts';
import type { Token, Tokens } from './tokens.ts';

export interface Access {
  /** The member's URL at the gateway. */
  server: string;
  ca: string | undefined;
  tokens: Tokens;
  scope: TokenRequest['scope'];
}

export class KubeconfigFolder {
  readonly path: string;
  readonly kubeconfig: string;
  readonly #tokenFile: string;
  readonly #access: Access;

  static async create(access: Access): Promise<KubeconfigFolder> {
    return new KubeconfigFolder(await mkdtemp(resolve(tmpdir(), 'wildgate-each-')), access);
  }

  private constructor(path: string, access: Access) {
    this.path = path;
    this.kubeconfig = join(path, 'kubeconfig');
    this.#tokenFile = join(path, 'token');
    this.#access = access;
  }

  /** Writes a new token twice: some clients follow a `tokenFile`, and others know only `token`. */
  async renew(): Promise<Token> {
    const { server, ca, tokens, scope } = this.#access;
    const token = await tokens.issue(scope);
    const name = 'wildgate';
    const kubeconfig = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name, cluster: clusterEntry(server, ca) }],
      users: [{ name, user: { token: token.text, tokenFile: this.#tokenFile } }],
      contexts: [{ name, context: { cluster: name, user: name, namespace: scope.homeNamespaces?.[0] } }],
      'current-context': name,
    };
    await writeUnread(this.#tokenFile, token.text);
    await writeUnread(this.kubeconfig, stringify(kubeconfig, { lineWidth: 0, version: '1.1', directives: false }));
    return token;
  }

  /**
   * Renews each token halfway through its life. Resolves to true if the copy has not read the new one when the old one is
   * about to end, and to false when `signal` aborts. A client that reads its kubeconfig once would get 401 from then on.
   */
  async renewUntilIgnored(first: Token, signal: AbortSignal): Promise<boolean> {
    const { tokens } = this.#access;
    for (let held = first; await tokens.untilAged(held, 0.5, signal); ) {
      const next = await this.renew();
      if ((await tokens.untilAged(held, 0.9, signal)) && !(await this.#wasRead())) return true;
      held = next;
    }
    return false;
  }

  remove(): Promise<void> {
    return rm(this.path, { recursive: true, force: true });
  }

  /** On a file system that keeps no access times the answer is always no, which costs only a restart. */
  async #wasRead(): Promise<boolean> {
    const files = await Promise.all([this.#tokenFile, this.kubeconfig].map((file) => stat(file)));
    return files.some(({ atimeMs }) => atimeMs > 0);
  }
}

/** Replaces a file at once, with an access time of zero. Even under `relatime`, the first read then sets it. */
async function writeUnread(file: string, text: string): Promise<void> {
  const temporary = `${file}.new`;
  await writeFile(temporary, text, { mode: 0o600 });
  await utimes(temporary, 0, new Date());
  await rename(temporary, file);
}
