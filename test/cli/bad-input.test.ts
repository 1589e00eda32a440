import { mkdir, realpath, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import t from 'tap';
import { reservePort } from '../../cli/playground/ports.ts';
import { kubeconfigFor, startStubUpstream, type Variables, wildgateIn } from '../support/command.ts';
import { assertText, type Expected } from '../support/messages.ts';
import { startRelay } from '../support/relay.ts';
import { scratchFolder } from '../support/scratch.ts';

t.setTimeout(600_000);
// Messages name files by the command's working folder, which has no symbolic links.
const dir = await realpath(await scratchFolder(t));
const wildgate = wildgateIn(t, dir);
const upstream = await startStubUpstream(t, dir);
const mute = await startRelay(t, upstream);
mute.mute();
const { port: closed, lock: busy } = await reservePort();

const files = {
  'typo.yaml': 'logLevel: info\nstateDirr: state\n',
  'broken.yaml': 'listen: [\n',
  'broken.kubeconfig': 'users:\n- user:\n    token: "top-secret\n  x: [\n',
  'closed.kubeconfig': kubeconfigFor(`https://127.0.0.1:${closed}`),
  'mute.kubeconfig': kubeconfigFor(mute.url),
  'cut/keys.json': '{"formatVersion": 1, "cursorSecret": "top-secret',
  'newer/keys.json': '{"formatVersion": 3}',
  'bad-ca/ca.pem': 'not a certificate',
  'good/server.json': 'null',
  'theirs/playground/kubeconfig': 'my own',
};
for (const [name, content] of Object.entries(files)) {
  await mkdir(dirname(join(dir, name)), { recursive: true });
  await writeFile(join(dir, name), content);
}
await wildgate.output('init --state-dir good');

const CHECK_UPSTREAM = 'Check that it runs, and check its server, CA and credentials in the kubeconfig.';
const CHECK_PATH = 'Check the path and its permissions.';
const serve = 'serve --kubeconfig stub.kubeconfig';
const mistakes: [what: string, line: string, message: Expected, variables?: Variables][] = [
  [
    'a silent upstream',
    'serve --kubeconfig mute.kubeconfig --upstream-timeout-seconds 1',
    /No upstream answers.*Check/,
  ],
  [
    'a closed upstream',
    'serve --kubeconfig closed.kubeconfig',
    `wildgate: No upstream answers. At https://127.0.0.1:${closed}: workspace home is unavailable: connect ECONNREFUSED 127.0.0.1:${closed}. ${CHECK_UPSTREAM}`,
  ],
  [
    'no kubeconfig',
    'serve',
    'wildgate: No kubeconfig is given. Pass --kubeconfig, set WILDGATE_KUBECONFIG, or put it in the config file.',
  ],
  [
    'a missing kubeconfig',
    'serve --kubeconfig absent',
    `wildgate: Cannot read the kubeconfig ${dir}/absent: ENOENT: no such file or directory, open '${dir}/absent'. ${CHECK_PATH}`,
  ],
  ['a broken kubeconfig', 'serve --kubeconfig broken.kubeconfig', /broken\.kubeconfig is not valid YAML.*line \d/],
  [
    'an inventory without its namespace',
    `${serve} --inventory=[{"type":"argocd"}]`,
    'wildgate: --inventory [0] is not valid: the type argocd needs namespace.',
  ],
  [
    'an unknown context',
    `${serve} --context hom`,
    `wildgate: ${dir}/stub.kubeconfig has no context "hom". Pass --context with one of: home.`,
  ],
  [
    'a misspelt key',
    `${serve} --config typo.yaml`,
    'wildgate: typo.yaml:2: stateDirr is not a setting. Did you mean stateDir?',
  ],
  ['a broken config file', `${serve} --config broken.yaml`, /broken\.yaml:\d is not valid YAML or JSON/],
  ['a misspelt flag', `${serve} --state-dri x`, "error: unknown option '--state-dri'\n(Did you mean --state-dir?)"],
  [
    'an unknown profile',
    `${serve} --flat={"profiles":["nonesuch"]}`,
    'wildgate: flat.profiles: there is no profile "nonesuch". Choose from: argo-rollouts, cert-manager, helm, kube-state-metrics, reloader.',
  ],
  [
    'a busy port',
    `${serve} --listen 127.0.0.1:${busy}`,
    `wildgate: Cannot listen on 127.0.0.1:${busy}: another program has that port. Choose another address with --listen.`,
  ],
  [
    'damaged keys',
    `${serve} --state-dir cut`,
    `wildgate: ${dir}/cut/keys.json is damaged. Restore it, or delete it to get new keys; tokens issued so far then stop working.`,
  ],
  ['a damaged CA', `${serve} --state-dir bad-ca`, /ca\.pem is not a certificate.*Restore or replace it/],
  [
    'a file as the state folder',
    `${serve} --state-dir typo.yaml`,
    `wildgate: Cannot read ${dir}/typo.yaml/keys.json: ENOTDIR: not a directory, open '${dir}/typo.yaml/keys.json'. ${CHECK_PATH}`,
  ],
  [
    'keys of a newer release',
    'rotate-key --state-dir newer',
    `wildgate: ${dir}/newer/keys.json has format 3, and this wildgate reads format 2. Upgrade wildgate.`,
  ],
  [
    'no state yet',
    'kubeconfig /flat --state-dir absent',
    `wildgate: There are no keys at ${dir}/absent/keys.json. Run \`wildgate serve\` first, or pass the --state-dir that it runs with.`,
  ],
  [
    'a damaged address',
    'kubeconfig /flat --state-dir good',
    `wildgate: ${dir}/good/server.json is damaged or from a newer release. Start \`wildgate serve\` again, which rewrites it.`,
  ],
  [
    'an odd path',
    'kubeconfig /services/apiexport/home --state-dir good',
    'wildgate: The path "/services/apiexport/home" is not valid: expected /services/apiexport/<workspace>/<export>.',
  ],
  [
    'a duration with no unit',
    'kubeconfig /flat --ttl 5',
    "error: option '--ttl <duration>' argument '5' is invalid. Expected a duration such as 45s, 1h30m or 30d.",
  ],
  [
    'a shard out of range',
    'kubeconfig /flat --shard 3/3',
    "error: option '--shard <i/n>' argument '3/3' is invalid. Expected I/N with I from 0 to N-1, such as 0/3.",
  ],
  [
    'a server without TLS',
    'kubeconfig /flat --server http://127.0.0.1',
    "error: option '--server <url>' argument 'http://127.0.0.1' is invalid. Expected an https:// URL.",
  ],
  ['a group with no user', 'kubeconfig /flat --as-group ops', 'wildgate: --as-group needs --as.'],
  [
    'an unknown example',
    'example gadget',
    "error: command-argument value 'gadget' is invalid for argument 'name'. Allowed choices are widget, widget-webhook, space-request, initializer, terminator.",
  ],
  [
    'an example with no KUBECONFIG',
    'example widget',
    'wildgate: KUBECONFIG is not set. Point it at what `wildgate kubeconfig /services/apiexport/<workspace>/widgets/flat` prints.',
  ],
  ['an example on a broken one', 'example widget', /Cannot use .*Make one with/, { KUBECONFIG: 'broken.kubeconfig' }],
  [
    'a playground with no tenant',
    'playground --clusters 1',
    "error: option '--clusters <number>' argument '1' is invalid. Expected a number from 2 to 10.",
  ],
  [
    'a playground with no kcp',
    'playground --kcp',
    `wildgate: KCP_BIN names ${dir}/absent, which is not a program. Get one from https://github.com/kcp-dev/kcp/releases, and put it on PATH or set KCP_BIN to its path.`,
    { KCP_BIN: 'absent' },
  ],
  [
    "a playground on someone's files",
    'playground --dir theirs',
    `wildgate: ${dir}/theirs/playground/kubeconfig was not made by a playground, which needs that name. Move it, or pass another --dir.`,
  ],
  ['a playground in a file', 'playground --dir typo.yaml', /Cannot write in .*Pass a --dir/],
];

for (const [what, line, message, variables] of mistakes) {
  await t.test(`${what} gets one paragraph and a failure`, async (t) => {
    const { code, stdout, stderr } = await wildgate.run(line, { WILDGATE_LISTEN: '127.0.0.1:0', ...variables });
    t.same({ code, stdout }, { code: 1, stdout: '' });
    assertText(t, stderr, typeof message === 'string' ? `${message}\n` : message);
    t.match(stderr, /^(wildgate|error): .*\n(\(Did you mean .*\n)?$/);
    t.notMatch(stderr, /top-secret/);
  });
}
