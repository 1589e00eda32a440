import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { type Config, createGateway, SettingsError } from '../../index.ts';
import { startStubUpstream } from '../support/command.ts';
import { assertText, type Expected } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';

const dir = await scratchFolder(t);
const takenAddress = new URL(await startStubUpstream(t, dir)).host;
const junk = join(dir, 'junk');
await writeFile(junk, 'junk');
const good = { kubeconfig: join(dir, 'stub.kubeconfig'), listen: '127.0.0.1:0', stateDir: join(dir, 'state') };

const NOT_AN_OBJECT = "The config must be an object of settings, such as { kubeconfig: 'fleet.kubeconfig' }.";
const CHECK_PATH = 'Check the path and its permissions.';
const mistakes: [config: unknown, message: Expected][] = [
  [undefined, NOT_AN_OBJECT],
  [null, NOT_AN_OBJECT],
  ['wildgate.yaml', NOT_AN_OBJECT],
  [[], NOT_AN_OBJECT],
  [{}, 'No kubeconfig is given. Pass --kubeconfig, set WILDGATE_KUBECONFIG, or put it in the config file.'],
  [{ ...good, lissen: undefined }, 'The setting lissen is not a setting. Did you mean listen?'],
  [{ ...good, maxSources: 'many' }, 'The setting maxSources is not valid: expected number, received string.'],
  [{ ...good, workers: 2 }, 'Only `wildgate serve` can run 2 workers. Set workers to 1 here.'],
  [
    { ...good, kubeconfig: join(dir, 'missing') },
    `Cannot read the kubeconfig ${dir}/missing: ENOENT: no such file or directory, open '${dir}/missing'. ${CHECK_PATH}`,
  ],
  [
    { ...good, kubeconfig: junk },
    `${junk} is not a valid kubeconfig: its top level: Invalid input: expected object, received string.`,
  ],
  [{ ...good, context: 'other' }, `${good.kubeconfig} has no context "other". Pass --context with one of: home.`],
  [{ ...good, backend: 'kcp', shardContext: 'other' }, 'The kubeconfig has no context "other". It has: home.'],
  [
    { ...good, flat: { profiles: ['other'] } },
    'flat.profiles: there is no profile "other". Choose from: argo-rollouts, cert-manager, helm, kube-state-metrics, reloader.',
  ],
  [
    { ...good, stateDir: junk },
    `Cannot read ${junk}/keys.json: ENOTDIR: not a directory, open '${junk}/keys.json'. ${CHECK_PATH}`,
  ],
  [
    { ...good, keysFile: junk },
    `${junk} is damaged. Restore it, or delete it to get new keys; tokens issued so far then stop working.`,
  ],
  [{ ...good, tlsCertFile: junk }, '--tls-cert-file and --tls-key-file go together. Give both, or neither.'],
  [{ ...good, tlsCertFile: junk, tlsKeyFile: junk }, /not a certificate/],
  [{ ...good, clientCaFile: junk }, `${junk} is not a CA certificate in PEM. Replace it.`],
  [
    { ...good, oidcIssuer: 'https://127.0.0.1', oidcAudience: 'a', oidcCaFile: junk },
    `${junk} is not a CA certificate in PEM. Replace it.`,
  ],
  [
    { ...good, listen: takenAddress },
    `Cannot listen on ${takenAddress}: another program has that port. Choose another address with --listen.`,
  ],
];

await t.test('createGateway rejects with a SettingsError for each kind of mistake', async (t) => {
  for (const [config, message] of mistakes) {
    const error: unknown = await createGateway(config as Config).then(
      (gateway) => gateway.close(),
      (error: unknown) => error,
    );
    t.ok(error instanceof SettingsError, String(message));
    t.equal((error as Error).name, 'SettingsError');
    assertText(t, (error as Error).message, message);
  }
});
