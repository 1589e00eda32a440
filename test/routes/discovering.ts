/** Reads discovery as clients do, and holds what must be true of it on every view. */
import type { Test } from 'tap';
import { aggregatedMediaType } from '../../lib/kube/accept.ts';
import type { LegacyResource, RootDocument } from '../../lib/kube/discovery-read.ts';
import type { Client } from '../support/client.ts';

const pathOf = (apiVersion: string) => (apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`);

const line = (apiVersion: string, name: string, kind = '', namespaced: boolean, verbs?: readonly string[] | null) =>
  `${apiVersion} ${name} ${kind} ${namespaced} ${verbs?.join()}`;

export async function groupVersionsOf(client: Client): Promise<string[]> {
  const [core, named] = (await Promise.all([client.get('/api'), client.get('/apis')])) as RootDocument[];
  const grouped = named?.groups?.flatMap(({ name, versions }) => versions.map(({ version }) => `${name}/${version}`));
  return [...(core?.versions ?? []), ...(grouped ?? [])];
}

const resourcesOf = async (client: Client, apiVersion: string) =>
  (await client.get(pathOf(apiVersion))).resources as LegacyResource[];

async function readLegacy(client: Client): Promise<string[]> {
  const lines = (await groupVersionsOf(client)).map(async (apiVersion) =>
    (await resourcesOf(client, apiVersion)).map((each) =>
      line(apiVersion, each.name, each.kind, each.namespaced, each.verbs),
    ),
  );
  return (await Promise.all(lines)).flat();
}

async function readAggregated(t: Test, client: Client, form: string): Promise<string[]> {
  const lines: string[] = [];
  for (const root of ['/api', '/apis']) {
    const accept = `${aggregatedMediaType(form)},application/json`;
    const { headers, body } = await client.request<RootDocument>('GET', root, { headers: { accept } });
    t.equal(headers['content-type'], aggregatedMediaType(form));
    for (const { metadata, versions = [] } of body.items ?? []) {
      for (const { version, resources = [] } of versions) {
        const apiVersion = metadata?.name ? `${metadata.name}/${version}` : version;
        for (const { resource, responseKind, scope, verbs, subresources = [] } of resources) {
          lines.push(line(apiVersion, resource, responseKind?.kind, scope === 'Namespaced', verbs));
          for (const sub of subresources) {
            const name = `${resource}/${sub.subresource}`;
            lines.push(line(apiVersion, name, sub.responseKind?.kind, scope === 'Namespaced', sub.verbs));
          }
        }
      }
    }
  }
  return lines;
}

/** Each resource and subresource, as `<apiVersion> <name>`, in the order served. */
export const servedBy = async (client: Client): Promise<string[]> =>
  (await readLegacy(client)).map((each) => each.split(' ', 2).join(' '));

/** What a lazy REST mapper does: the roots, and then only the group versions that can have the kind. */
export async function mapKind(client: Client, group: string, kind: string, version?: string): Promise<string[]> {
  const wanted = (await groupVersionsOf(client)).filter((each) =>
    version ? each === `${group}/${version}` : each.startsWith(`${group}/`),
  );
  const found = wanted.map(async (apiVersion) =>
    (await resourcesOf(client, apiVersion))
      .filter((each) => each.kind === kind && !each.name.includes('/'))
      .map(({ name }) => `${apiVersion} ${name}`),
  );
  return (await Promise.all(found)).flat();
}

export async function formsAgree(t: Test, client: Client): Promise<void> {
  const first = await readAggregated(t, client, 'v2');
  const legacy = await readLegacy(client);
  t.same(first, legacy, 'v2 and then the legacy form');
  t.same(await readAggregated(t, client, 'v2beta1'), legacy, 'the legacy form and then v2beta1');
  t.same(legacy, [...new Set(legacy)], 'without duplicates');
  const { headers, body } = await client.request<RootDocument>('GET', '/apis');
  const groups = body.groups?.map(({ name }) => name) ?? [];
  t.same([headers['content-type'], groups], ['application/json', [...new Set(groups)]]);
}

/** Follows every link of `/openapi/v3`, checks that no reference dangles, and gives all the text. */
export async function readOpenApi(t: Test, client: Client): Promise<string> {
  const paths = (await client.get('/openapi/v3')).paths as Record<string, { serverRelativeURL: string }>;
  const expected = (await groupVersionsOf(client)).map((apiVersion) => pathOf(apiVersion).slice(1));
  t.same(Object.keys(paths), expected.sort(), 'OpenAPI has the group versions of discovery');
  let all = '';
  for (const { serverRelativeURL } of Object.values(paths)) {
    const document = await client.get(serverRelativeURL);
    const text = JSON.stringify(document);
    const { schemas } = document.components as { schemas: object };
    const references = Array.from(text.matchAll(/"#\/components\/schemas\/([^"]+)"/g), ([, name = '']) => name);
    t.same([references.length > 0, references.filter((name) => !(name in schemas))], [true, []], serverRelativeURL);
    all += text;
  }
  return all;
}
