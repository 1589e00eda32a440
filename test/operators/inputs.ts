/** What a provider prepares before `wildgate publish`: a rendered chart, and a certificate for its webhook. */
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Test } from 'tap';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { scratchFolder } from '../support/scratch.ts';
import { tools } from './stage.ts';

/** Gives the file that holds the output of `helm template`, whose further arguments are `line`. */
export async function renderChart(t: Test, line: string): Promise<string> {
  const dir = await scratchFolder(t);
  const args = ['template', '--include-crds', '--kube-version=1.34.0', ...line.split(' ')];
  const { stdout } = await promisify(execFile)(tools.program('helm'), args, {
    env: { HOME: dir },
    maxBuffer: Infinity,
  });
  await writeFile(join(dir, 'chart.yaml'), stdout);
  return join(dir, 'chart.yaml');
}

/** Gives the flags that add the Secret with the Service's certificate to the input, and name its CA. */
export async function webhookCertificate(t: Test, namespace: string, service: string, secret: string): Promise<string> {
  const dir = await scratchFolder(t);
  const authority = await createAuthority(service);
  const { cert, key } = await issueServing(authority, [`${service}.${namespace}.svc`]);
  const data = { 'tls.crt': btoa(cert), 'tls.key': btoa(key), 'ca.crt': btoa(authority.cert) };
  const object = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: secret, namespace },
    type: 'kubernetes.io/tls',
    data,
  };
  await writeFile(join(dir, 'secret.json'), JSON.stringify(object));
  await writeFile(join(dir, 'ca.crt'), authority.cert);
  return `-f ${join(dir, 'secret.json')} --webhook-ca-file ${join(dir, 'ca.crt')}`;
}
