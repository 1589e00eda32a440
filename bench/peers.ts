/** The other proxies that a GET can go through. */
import { writeFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findOnPath } from '../cli/playground/binaries.ts';
import { startChild } from '../cli/playground/child.ts';
import { type NamedServerAccess, type ServerAccess, writeKubeconfig } from '../cli/playground/kubeconfig.ts';
import { reservePort } from '../cli/playground/ports.ts';
import { respondsOk, untilReady } from '../cli/playground/readiness.ts';
import { createAuthority, issueServing } from '../server/certificates.ts';
import { loadKubeconfig } from '../upstream/kubeconfig.ts';
import type { Bench } from './benchmark.ts';
import type { ForwarderSetup } from './forwarder.ts';
import { findProgram, type Program } from './usage.ts';

export interface Peer {
  program: Program;
  endpoint: ServerAccess & { cert?: string; key?: string };
}

async function start(bench: Bench, title: string, [command, ...args]: string[], endpoint: ServerAccess): Promise<Peer> {
  const program = startChild(command ?? '', args, { title, log: join(bench.dir, `${title}.log`) });
  bench.defer(() => program.kill());
  await untilReady(program, () => respondsOk(endpoint, ['/version']), { timeoutMs: 30_000 });
  return { program, endpoint };
}

async function freePort(bench: Bench): Promise<number> {
  const reserved = await reservePort();
  bench.defer(() => reserved.release());
  return reserved.port;
}

/** It takes only plain HTTP/1.1, checks no credentials and logs nothing. */
export async function startKubectlProxy(bench: Bench, upstream: NamedServerAccess): Promise<Peer> {
  const kubeconfig = join(bench.dir, 'kubectl.kubeconfig');
  await writeKubeconfig(kubeconfig, [upstream]);
  const port = await freePort(bench);
  const command = [bench.binaries.kubectl, 'proxy', `--kubeconfig=${kubeconfig}`, `--port=${port}`];
  return start(bench, 'kubectl proxy', command, { ...upstream, url: `http://127.0.0.1:${port}` });
}

export async function startForwarder(bench: Bench, upstream: ServerAccess): Promise<Peer> {
  const authority = await createAuthority('forwarder');
  const [port, file] = [await freePort(bench), join(bench.dir, 'forwarder.json')];
  const setup: ForwarderSetup = { port, tls: await issueServing(authority, ['127.0.0.1']), upstream };
  await writeFile(file, JSON.stringify(setup));
  const program = fileURLToPath(new URL(`forwarder${extname(import.meta.url)}`, import.meta.url));
  const endpoint = { ...upstream, url: `https://127.0.0.1:${port}`, ca: authority.cert };
  return start(bench, 'forwarder', [bench.node, program, file], endpoint);
}

/** With TLS on both sides and an access log. Nothing, unless nginx is on the PATH. */
export async function startNginx(bench: Bench, upstream: ServerAccess): Promise<Peer | undefined> {
  const nginx = findOnPath('nginx');
  if (!nginx) return undefined;
  const authority = await createAuthority('nginx');
  const { cert, key } = await issueServing(authority, ['127.0.0.1']);
  const port = await freePort(bench);
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path .;`);
  await writeFile(join(bench.dir, 'nginx.pem'), `${cert}\n${key}`);
  await writeFile(
    join(bench.dir, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
    http {
      access_log access.log; keepalive_requests 1000000; ${temporaryPaths.join(' ')}
      upstream api { server ${new URL(upstream.url).host}; keepalive 32; keepalive_requests 1000000; }
      server {
        listen 127.0.0.1:${port} ssl http2; ssl_certificate nginx.pem; ssl_certificate_key nginx.pem;
        location / { proxy_pass https://api; proxy_http_version 1.1; proxy_set_header Connection ""; }
      }
    }`,
  );
  const endpoint = { ...upstream, url: `https://127.0.0.1:${port}`, ca: authority.cert };
  return start(bench, 'nginx', [nginx, '-p', bench.dir, '-c', 'nginx.conf', '-e', 'stderr'], endpoint);
}

/** The one that KCP_KUBECONFIG leads through, if that runs on this machine. */
export async function findFrontProxy(): Promise<Peer | undefined> {
  const program = findProgram('kcp-front-proxy');
  if (!process.env.KCP_KUBECONFIG || !program) return undefined;
  const { contexts, currentContext = '' } = await loadKubeconfig(process.env.KCP_KUBECONFIG);
  const connection = contexts.get(currentContext);
  if (!connection) throw new Error('KCP_KUBECONFIG has no current context.');
  const { origin, basePath, ca = '', token = '', cert, key } = connection;
  return { program, endpoint: { url: origin + basePath, ca, token, cert, key } };
}
