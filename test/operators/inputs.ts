/** What a provider prepares before `wildgate publish`: a rendered chart, and a certificate for its webhook. */
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Test } from 'tap';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { scratchFolder } from '../support/scratch.ts';
import { tools } from './stage.ts';

/** Gives a file that holds the text. */
export async function inputFile(t: Test, text: string): Promise<string> {
  const file = join(await scratchFolder(t), 'input');
  await writeFile(file, text);
  return file;
}

/** Gives the file that holds the output of `helm template`, whose further arguments are `line`. */
export async function renderChart(t: Test, line: string): Promise<string> {
  const args = ['template', '--include-crds', '--kube-version=1.34.0', ...line.split(' ')];
  const { stdout } = await promisify(execFile)(tools.program('helm'), args, {
    env: { HOME: await scratchFolder(t) },
    maxBuffer: Infinity,
  });
  return inputFile(t, stdout);
}

/** Gives the flags that add the Secret with the Service's certificate to the input, and name its CA. */
export async function webhookCertificate(
  t: Test,
  namespace: string,
  service: string,
  secret: string,
  file = 'tls',
): Promise<string> {
  const authority = await createAuthority(service);
  const { cert, key } = await issueServing(authority, [`${service}.${namespace}.svc`]);
  const data = { [`${file}.crt`]: btoa(cert), [`${file}.key`]: btoa(key), 'ca.crt': btoa(authority.cert) };
  const object = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: secret, namespace },
    data,
  };
  return `-f ${await inputFile(t, JSON.stringify(object))} --webhook-ca-file ${await inputFile(t, authority.cert)}`;
}
