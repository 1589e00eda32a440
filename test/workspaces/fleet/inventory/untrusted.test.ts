import t from 'tap';
import { connectionInKubeconfig } from '../../../../workspaces/fleet/inventory/untrusted.ts';

const kubeconfig = (user: string, rest = '') =>
  Buffer.from(`clusters:
  - name: a
    cluster:
      server: https://a.invalid
      extensions: [{ name: client.authentication.k8s.io/exec, extension: { file: /etc/passwd } }]
users: [{ name: a, user: ${user} }]
contexts: [{ name: a, context: { cluster: a, user: a } }]
${rest}`);

await t.test('a Secret cannot drop a variable that the config fixes, or hand the plugin an extension', async (t) => {
  const user =
    '{ exec: { apiVersion: client.authentication.k8s.io/v1beta1, command: mock, provideClusterInfo: true } }';
  const listed = { command: 'mock', args: [], env: { PROFILE: 'tenants', REGION: '*' } };
  const { exec } = connectionInKubeconfig('a Secret', kubeconfig(user), [listed]);
  t.strictSame([exec?.env, exec?.config], [[{ name: 'PROFILE', value: 'tenants' }], undefined]);
});

await t.test('many aliases are refused before they are resolved', async (t) => {
  const aliases = `one: &a 1\nmany: &b [${'*a,'.repeat(30_000)}]\nagain: *b`;
  t.throws(() => connectionInKubeconfig('a Secret', kubeconfig('{}', aliases)), /has more than 100 YAML aliases/);
});
