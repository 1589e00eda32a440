import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import t from 'tap';
import { reservePort } from '../../cli/playground/ports.ts';
import { kubeconfigFor, startStubUpstream, type Variables, wildgateIn } from '../support/command.ts';
import { startRelay } from '../support/relay.ts';
import { scratchFolder } from '../support/scratch.ts';

t.setTimeout(600_000);
const dir = await scratchFolder(t);
const wildgate = wildgateIn(t, dir);
const upstream = await startStubUpstream(t, dir);
const mute = await startRelay(t, upstream);
mute.mute();
const { port: closed, lock: busy } = await reservePort();

const files = {
  'typo.yaml': 'logLevel: info\nstateDirr: state\n',
  'broken.yaml': 'listen: [\n',
  'broken.kubeconfig': 'users:\n- user:\n    token: "top-secret\n  x: [\n',
  'clash.kubeconfig': kubeconfigFor(upstream, ['Prod_EU', 'prod.eu']),
  'closed.kubeconfig': kubeconfigFor(`https://127.0.0.1:${closed}`),
  'mute.kubeconfig': kubeconfigFor(mute.url),
  'cut/keys.json': '{"formatVersion": 1, "cursorSecret": "top-secret',
  'newer/keys.json': '{"formatVersion": 2}',
  'bad-ca/ca.pem': 'not a certificate',
  'good/server.json': 'null',
  'theirs/playground/kubeconfig': 'my own',
};
for (const [name, content] of Object.entries(files)) {
  await mkdir(dirname(join(dir, name)), { recursive: true });
  await writeFile(join(dir, name), content);
}
await wildgate.output('init --state-dir good');

const serve = 'serve --kubeconfig stub.kubeconfig';
const mistakes: [what: string, line: string, message: RegExp, variables?: Variables][] = [
  [
    'a silent upstream',
    'serve --kubeconfig mute.kubeconfig --upstream-timeout-seconds 1',
    /No upstream answers.*Check/,
  ],
  ['a closed upstream', 'serve --kubeconfig closed.kubeconfig', /No upstream answers.*ECONNREFUSED.*Check/],
  ['no kubeconfig', 'serve', /No kubeconfig is given\. Pass --kubeconfig/],
  ['a missing kubeconfig', 'serve --kubeconfig absent', /Cannot read the kubeconfig .*absent.*Check the path/],
  ['a broken kubeconfig', 'serve --kubeconfig broken.kubeconfig', /broken\.kubeconfig is not valid YAML.*line \d/],
  ['clashing contexts', 'serve --kubeconfig clash.kubeconfig', /"Prod_EU" and "prod.eu" both.*Give one another id/],
  ['an unknown context', `${serve} --context hom`, /no context "hom"\. Pass --context with one of: home/],
  ['a misspelt key', `${serve} --config typo.yaml`, /typo\.yaml:2: stateDirr is not a setting\. Did you mean stateDir/],
  ['a broken config file', `${serve} --config broken.yaml`, /broken\.yaml:\d is not valid YAML or JSON/],
  ['a misspelt flag', `${serve} --state-dri x`, /unknown option '--state-dri'\n\(Did you mean --state-dir\?\)/],
  ['an unknown profile', `${serve} --flat={"profiles":["nonesuch"]}`, /nonesuch/],
  ['a busy port', `${serve} --listen 127.0.0.1:${busy}`, /another program has that port.*--listen/],
  ['damaged keys', `${serve} --state-dir cut`, /keys\.json is damaged\. Restore it/],
  ['a damaged CA', `${serve} --state-dir bad-ca`, /ca\.pem is not a certificate.*Restore or replace it/],
  ['a file as the state folder', `${serve} --state-dir typo.yaml`, /Cannot read .*typo\.yaml.*Check the path/],
  ['keys of a newer release', 'rotate-key --state-dir newer', /has format 2.*Upgrade wildgate/],
  ['no state yet', 'kubeconfig /flat --state-dir absent', /There are no keys.*wildgate serve/],
  ['a damaged address', 'kubeconfig /flat --state-dir good', /server\.json is damaged.*wildgate serve/],
  ['an odd path', 'kubeconfig /services/apiexport/home --state-dir good', /\/services\/apiexport\/<workspace>/],
  ['a duration with no unit', 'kubeconfig /flat --ttl 5', /Expected a duration such as/],
  ['a shard out of range', 'kubeconfig /flat --shard 3/3', /I from 0 to N-1/],
  ['a server without TLS', 'kubeconfig /flat --server http://127.0.0.1', /Expected an https/],
  ['a group with no user', 'kubeconfig /flat --as-group ops', /--as-group needs --as/],
  ['an unknown example', 'example gadget', /Allowed choices are widget/],
  ['an example with no KUBECONFIG', 'example widget', /KUBECONFIG is not set\. Point it at/],
  ['an example on a broken one', 'example widget', /Cannot use .*Make one with/, { KUBECONFIG: 'broken.kubeconfig' }],
  ['a playground with no tenant', 'playground --clusters 1', /from 2 to 10/],
  ['a playground with no kcp', 'playground --kcp', /KCP_BIN names .*absent.*Get one from/, { KCP_BIN: 'absent' }],
  ["a playground on someone's files", 'playground --dir theirs', /not made by a playground.*another --dir/],
  ['a playground in a file', 'playground --dir typo.yaml', /Cannot write in .*Pass a --dir/],
];

for (const [what, line, message, variables] of mistakes) {
  await t.test(`${what} gets one paragraph and a failure`, async (t) => {
    const { code, stdout, stderr } = await wildgate.run(line, { WILDGATE_LISTEN: '127.0.0.1:0', ...variables });
    t.same({ code, stdout }, { code: 1, stdout: '' });
    t.match(stderr, message);
    t.match(stderr, /^(wildgate|error): .*\n(\(Did you mean .*\n)?$/);
    t.notMatch(stderr, /top-secret/);
  });
}
