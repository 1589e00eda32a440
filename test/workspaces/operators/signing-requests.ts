import { webcrypto } from 'node:crypto';
import { Pkcs10CertificateRequestGenerator } from '@peculiar/x509';
import type { Test } from 'tap';
import { bind, createExport } from '../../support/exports.ts';
import type { TestGateway } from '../../support/gateway.ts';
import type { World } from '../../support/world.ts';
import { statusOf, untilStatus } from '../tenants.ts';

const group = 'certificates.k8s.io';
const REQUESTS = `/apis/${group}/v1/certificatesigningrequests`;

/** By a request's name: its signer in alpha, and on /flat. */
const signers = {
  'a-own': ['issuers.cert-manager.io/default.ca', 'issuers.cert-manager.io/alpha--default.ca'],
  'b-homes': ['issuers.cert-manager.io/cert-manager.root', 'issuers.cert-manager.io/alpha--cert-manager.root'],
  'c-betas': ['issuers.cert-manager.io/beta--default.ca', 'issuers.cert-manager.io/alpha--beta--default.ca'],
  'd-plug-in': ['stepissuers.certmanager.step.sm/default.ca', 'stepissuers.certmanager.step.sm/alpha--default.ca'],
  'e-cluster': ['clusterissuers.cert-manager.io/shared', 'clusterissuers.cert-manager.io/shared'],
};

export async function signingRequests(t: Test, world: World, gateway: TestGateway) {
  const tenant = world.tenants[0]!;
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(algorithm, false, ['sign', 'verify']);
  const pem = await Pkcs10CertificateRequestGenerator.create({ name: 'CN=test', keys, signingAlgorithm: algorithm });
  for (const [name, [signerName]] of Object.entries(signers)) {
    const spec = { signerName, request: btoa(pem.toString('pem')), usages: ['client auth'] };
    await tenant.client.create(REQUESTS, { metadata: { name }, spec });
  }
  const claims = ['', '/approval'].map((part) => ({ group, resource: `certificatesigningrequests${part}` }));
  const exported = await createExport(world, { name: 'signer', kinds: [], claims });
  await bind(tenant, exported);
  const flat = await gateway.client(`${exported.endpoint}/flat`);
  await untilStatus(flat, `${REQUESTS}/alpha--a-own`, 200);

  const shown = async (query = '') =>
    (await flat.get(REQUESTS + query)).items.map(({ metadata, spec }) => [metadata.name, spec?.signerName]);
  const all = Object.entries(signers).map(([name, [, signer]]) => [`alpha--${name}`, signer]);
  t.same(await shown(), all);
  for (const each of all) t.same(await shown(`?fieldSelector=spec.signerName%3D${each[1]}`), [each]);
  t.same(await shown(`?fieldSelector=spec.signerName%3D${signers['b-homes'][0]}`), []);
  const table = await flat.get(REQUESTS, { headers: { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' } });
  t.same(
    (table.rows as { cells: string[] }[]).map(({ cells }) => [cells[0], cells[2]]),
    all,
  );

  const request = await flat.get(`${REQUESTS}/alpha--a-own`);
  const conditions = [{ type: 'Approved', status: 'True' }];
  await flat.replace(`${REQUESTS}/alpha--a-own/approval`, { ...request, status: { conditions } });
  t.has(await tenant.client.get(`${REQUESTS}/a-own`), {
    spec: { signerName: signers['a-own'][0] },
    status: { conditions },
  });

  const root = await gateway.client('/flat');
  t.same(
    [(await root.get(REQUESTS)).items, await statusOf(root, `${REQUESTS}/alpha--a-own`)],
    [[], 403],
    'only a claim brings them in',
  );
}
