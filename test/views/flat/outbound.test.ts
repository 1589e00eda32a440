import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { translateOut, translateStatus } from '../../../views/flat/outbound.ts';
import { kindNamed, plain, read, requestOf } from './fixtures.ts';

/** `@` stands where the flat view shows a prefix and upstream said none. */
const filled = (value: unknown, prefix: string) => JSON.parse(JSON.stringify(value).replaceAll('@', prefix));

function cellsOf(resource: string, workspace: string, line: Record<string, unknown>) {
  const row = { columns: Object.keys(line).map((name) => ({ name, type: 'string' })), cells: Object.values(line) };
  return translateOut({ workspace, object: JsonNode.of({ metadata: {} }), row }, kindNamed(resource), plain).row.cells;
}

await t.test("a Table's cells show the names that the object would", async (t) => {
  // biome-ignore format: a table
  const table: [string, Record<string, unknown>][] = [
    ['namespaces', { Name: '@default', Status: 'default' }],
    ['pods', { Name: 'web', Restarts: 0, Node: '@n1' }],
    ['pods', { Node: '<none>' }],
    ['persistentvolumeclaims', { Volume: '@v', StorageClass: 'fast' }],
    ['persistentvolumes', { Name: '@v', Claim: '@default/data' }],
    ['persistentvolumes', { Claim: '' }],
    ['rolebindings', { Role: 'ClusterRole/view', Users: 'ada, system:serviceaccount:@ci:x', ServiceAccounts: '@a/x, @b/y' }],
    ['events', { Object: 'node/@n1', Message: 'node/n1' }],
    ['events', { Object: 'pod/web' }],
    ['gardens', { Name: '@main', 'Target Namespace': '@a', Colour: 'main' }],
  ];
  for (const [resource, line] of table) {
    t.strictSame(cellsOf(resource, 'alpha', filled(line, '')), Object.values(filled(line, 'alpha--')), resource);
  }
  t.strictSame(cellsOf('persistentvolumes', 'home', { Name: 'a--b', Claim: 'a/b' }), ['home--a--b', 'a/b']);
});

await t.test('a tombstone gets the name that its object had', async (t) => {
  const tombstone = {
    kind: 'Garden',
    metadata: { name: '@main', uid: 'u', annotations: { 'kcp.io/cluster': 'alpha' } },
  };
  t.strictSame(read('gardens', 'alpha', filled(tombstone, '')), filled(tombstone, 'alpha--'));
});

await t.test('a Status names things as the client does', async (t) => {
  const configMap = 'PUT /api/v1/namespaces/default/configmaps/default';
  const garden = 'PUT /apis/example.com/v1/gardens/main';
  const terminating = { message: 'namespace @default is being terminated', field: 'metadata.namespace' };
  // biome-ignore format: a table
  const table: [line: string, message: string | undefined, details?: object][] = [
    [configMap, 'configmaps "default" not found', { name: 'default', kind: 'configmaps' }],
    [configMap, 'namespaces "@default" not found', { name: '@default', kind: 'namespaces' }],
    [configMap, 'configmaps "default" is forbidden: User "default" cannot update resource "configmaps" in API group "" in the namespace "@default"'],
    [configMap, 'unable to create new content in namespace @default because it is being terminated', { causes: [terminating] }],
    [configMap, 'namespace default-2 is another'],
    [garden, 'Operation cannot be fulfilled on gardens.example.com "@main": the object has been modified', { name: '@main', kind: 'gardens' }],
    [garden, 'Garden.example.com "@main" is invalid: spec.bed: Invalid value: "main"', { name: '@main', kind: 'Garden' }],
    [garden, 'secrets "other" not found', { name: 'other', kind: 'secrets' }],
    ['POST /api/v1/namespaces', 'namespaces "@x" already exists', { name: '@x', kind: 'namespaces' }],
    ['POST /api/v1/nodes', 'Node "@X" is invalid', { name: '@X', kind: 'Node' }],
    ['DELETE /api/v1/nodes/n', undefined, { name: '@n', kind: 'nodes', uid: 'u' }],
  ];
  for (const [line, message, details] of table) {
    const request = requestOf(line);
    for (const [workspace, prefix] of [
      ['alpha', 'alpha--'],
      ['home', ''],
    ] as const) {
      const status = JsonNode.of(filled({ message, details }, ''));
      translateStatus(status, workspace, request, kindNamed(request.resource), plain);
      t.strictSame(status.value(), filled({ message, details }, prefix), `${line} in ${workspace}`);
    }
  }
});
