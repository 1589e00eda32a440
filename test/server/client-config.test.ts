import { decodeJwt } from 'jose';
import t from 'tap';
import { parse } from 'yaml';
import { type ClientOptions, clientConfig } from '../../server/client-config.ts';
import { State } from '../../server/state.ts';
import { rejectionOf } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';

const state = new State({ stateDir: await scratchFolder(t) });
await state.ensureSecrets({ withAuthority: false });
const issue = (options: object) => clientConfig(state, '/flat', { format: 'secret', ...(options as ClientOptions) });

await t.test('whenDown is kept in the token', async (t) => {
  const { token } = parse(await issue({ whenDown: 'stale' })).stringData;
  t.same(decodeJwt(token).scope, { path: '/flat', whenDown: 'stale' });
});

await t.test('options that would make a useless or misleading token are refused', async (t) => {
  const mistakes: [options: object, message: string][] = [
    [{ whenDown: 'wait' }, 'The option whenDown is not valid: Invalid option: expected one of "fail"|"stale"|"skip".'],
    [{ readonly: true }, 'An option is not valid: Unrecognized key: "readonly".'],
    [
      { whenDown: 'stale', skipUnavailable: true },
      "skipUnavailable means whenDown: 'skip'. Leave it out to use 'stale'.",
    ],
    [{ name: 'a\nb' }, "A token's name must have 1 to 512 bytes, and no control character."],
    [{ hideHomeEvents: true }, 'Home is a member of /flat, so --hide-home-events needs --workspace to leave it out.'],
    [
      { hideHomeEvents: true, workspaces: ['alpha'], as: 'ann' },
      "With --as, that user's RBAC decides about home's Events. Leave out --hide-home-events.",
    ],
  ];
  for (const [options, message] of mistakes) t.equal(await rejectionOf(issue(options)), message);
});

await t.test('only a kubeconfig for loopback turns compression off', async (t) => {
  const expected = {
    'https://127.0.0.1:6443': true,
    'https://localhost': true,
    'https://[::1]:6443/gate': true,
    'https://localhost.example': undefined,
    'https://10.0.0.1': undefined,
  };
  for (const [server, isOff] of Object.entries(expected)) {
    const { clusters } = parse(await clientConfig(state, '/', { server }));
    t.equal(clusters[0].cluster['disable-compression'], isOff, server);
  }
});

await t.test('--enter changes the URL and not the token', async (t) => {
  const { clusters, users } = parse(await clientConfig(state, '/', { server: 'https://gate', enter: 'root:org' }));
  t.equal(clusters[0].cluster.server, 'https://gate/clusters/root:org');
  t.same(decodeJwt(users[0].user.token).scope, { path: '/' });
});

await t.test('--enter and --endpoint-slice are refused where they cannot work', async (t) => {
  const exported = '/services/apiexport/home/widgets';
  const noSlice = "is not a slice's name, or <workspace>:<name> such as root:ops:europe.";
  const mistakes: [path: string, options: ClientOptions, message: string][] = [
    ['/', { enter: '' }, `--enter "" is not a workspace's id or path.`],
    ['/flat', { enter: 'root' }, '--enter needs a path that reaches each workspace by its own URL, such as /.'],
    ['/', { enter: 'root', format: 'secret' }, '--format secret has no server URL. Leave out --enter.'],
    [
      '/flat',
      { endpointSlice: 'europe' },
      '--endpoint-slice needs the path of an export: /services/apiexport/<workspace>/<export>.',
    ],
    [exported, { endpointSlice: 'root:ops/europe' }, `--endpoint-slice "root:ops/europe" ${noSlice}`],
    [exported, { endpointSlice: ':europe' }, `--endpoint-slice ":europe" ${noSlice}`],
    [exported, { endpointSlice: '' }, `--endpoint-slice "" ${noSlice}`],
  ];
  for (const [path, options, message] of mistakes)
    t.equal(await rejectionOf(clientConfig(state, path, options)), message);
});
