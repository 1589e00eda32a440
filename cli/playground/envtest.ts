/** Installs etcd, kube-apiserver and kubectl from the Kubernetes project's envtest release. */
import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { EnvHttpProxyAgent, fetch } from 'undici';
import { nativeSignal } from '../../lib/async/signal.ts';
import { runChild } from './child.ts';

/** One archive of etcd, kube-apiserver and kubectl, as the Kubernetes project releases them for tests. */
export interface Archive {
  url: string;
  sha512: string;
}

const RELEASE = 'envtest-v1.34.1';
const DOWNLOADS = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';
const IDLE_TIMEOUT_MS = 30_000;

// From envtest-releases.yaml in that repository. Pinned here, so that a tampered release cannot supply its own
// checksum.
const SHA512: Record<string, string> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
};

/** The archive for a platform and an architecture, in Node's words for them. Throws if there is none. */
export function releasedArchive(platform: string, arch: string): Archive {
  const target = `${platform}-${arch === 'x64' ? 'amd64' : arch}`;
  const sha512 = SHA512[target];
  if (!sha512) throw new Error(`none is known for ${target}`);
  return { url: `${DOWNLOADS}/${RELEASE}/${RELEASE}-${target}.tar.gz`, sha512 };
}

/** Downloads, verifies and unpacks an archive in the empty folder `staging`. Returns the folder of its programs. */
export async function installFromArchive(archive: Archive, staging: string, signal?: AbortSignal): Promise<string> {
  const bytes = await download(archive.url, signal);
  if (createHash('sha512').update(bytes).digest('hex') !== archive.sha512) {
    throw new Error(`${archive.url} does not have the expected SHA-512 checksum`);
  }
  const file = join(staging, 'envtest.tar.gz');
  await writeFile(file, bytes);
  await runChild('tar', ['-xzf', file, '-C', staging], { title: 'tar', log: join(staging, 'tar.log'), signal });
  return join(staging, 'controller-tools', 'envtest');
}

async function download(url: string, signal?: AbortSignal): Promise<Uint8Array> {
  // Follows HTTPS_PROXY and NO_PROXY. Releases come over HTTPS, so HTTP_PROXY has no say.
  const dispatcher = new EnvHttpProxyAgent({
    httpProxy: '',
    headersTimeout: IDLE_TIMEOUT_MS,
    bodyTimeout: IDLE_TIMEOUT_MS,
  });
  try {
    const response = await fetch(url, { dispatcher, signal: signal && nativeSignal(signal) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    throw new Error(`${url} could not be fetched (${rootCause(error)})`, { cause: error });
  } finally {
    await dispatcher.destroy();
  }
}

/** The innermost cause's message, because fetch's own is always "fetch failed". */
function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause instanceof Error && rootCause(error.cause)) || error.message;
}
