/** The least that a proxy in Node can do, with TLS on both sides: it reads, checks and logs nothing. */
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { Pool } from 'undici';
import type { KeyPair } from '../server/certificates.ts';

export interface ForwarderSetup {
  port: number;
  tls: KeyPair;
  upstream: { url: string; ca: string };
}

const { port, tls, upstream } = JSON.parse(readFileSync(process.argv[2] ?? '', 'utf8')) as ForwarderSetup;
const pool = new Pool(upstream.url, { connect: { ca: upstream.ca } });

createSecureServer({ ...tls, allowHTTP1: true, noDelay: true }, (request, response) => {
  const { accept, authorization } = request.headers;
  const chunks: Buffer[] = [];
  pool.dispatch(
    { method: 'GET', path: request.url, headers: { accept, authorization } },
    {
      onRequestStart() {},
      onResponseStart(_controller, code) {
        response.statusCode = code;
        response.setHeader('content-type', 'application/json');
      },
      onResponseData: (_controller, chunk) => void chunks.push(chunk),
      onResponseEnd: () => void response.end(Buffer.concat(chunks)),
      onResponseError: (_controller, error) => void response.destroy(error),
    },
  );
}).listen(port, '127.0.0.1');
