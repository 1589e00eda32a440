/** The benchmarks' client. It speaks HTTP/2 over TLS, as client-go does. */
import { type ClientHttp2Session, type ClientHttp2Stream, connect, type OutgoingHttpHeaders } from 'node:http2';
import type { ServerAccess } from '../cli/playground/kubeconfig.ts';
import { readAll } from '../upstream/message.ts';

/** One connection. */
export class Client {
  readonly #session: ClientHttp2Session;
  readonly #basePath: string;
  readonly #authorization: string;

  constructor({ url, ca, token }: ServerAccess) {
    const { origin, pathname } = new URL(url);
    // client-go's flow-control windows. With Node's own 64 KiB, the client would be what is measured.
    this.#session = connect(origin, { ca, maxSessionMemory: 1000, settings: { initialWindowSize: 4 * 2 ** 20 } });
    this.#session.once('connect', () => this.#session.setLocalWindowSize(2 ** 30));
    // Each open stream gets the same error.
    this.#session.on('error', () => {});
    this.#basePath = pathname.replace(/\/$/, '');
    this.#authorization = `Bearer ${token}`;
  }

  /** Resolves with the body of a GET once its headers are in. Rejects unless they say 200. */
  open(path: string, headers?: OutgoingHttpHeaders): Promise<ClientHttp2Stream> {
    const stream = this.#session.request({
      ':path': this.#basePath + path,
      authorization: this.#authorization,
      accept: 'application/json',
      ...headers,
    });
    return new Promise((resolve, reject) => {
      stream.on('error', reject).once('response', ({ ':status': status }) => {
        if (status === 200) resolve(stream);
        else readAll(stream).then((body) => reject(new Error(`GET ${path} got ${status}: ${String(body)}`)), reject);
      });
    });
  }

  async get(path: string, headers?: OutgoingHttpHeaders): Promise<Buffer> {
    return readAll(await this.open(path, headers));
  }

  close(): void {
    this.#session.destroy();
  }
}
