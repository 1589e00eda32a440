import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { type Config, createGateway, SettingsError } from '../../index.ts';
import { startStubUpstream } from '../support/command.ts';
import { scratchFolder } from '../support/scratch.ts';

const dir = await scratchFolder(t);
const takenAddress = new URL(await startStubUpstream(t, dir)).host;
const junk = join(dir, 'junk');
await writeFile(junk, 'junk');
const good = { kubeconfig: join(dir, 'stub.kubeconfig'), listen: '127.0.0.1:0', stateDir: join(dir, 'state') };

const mistakes: [config: unknown, message: RegExp][] = [
  [undefined, /must be an object/],
  [null, /must be an object/],
  ['wildgate.yaml', /must be an object/],
  [[], /must be an object/],
  [{}, /No kubeconfig is given/],
  [{ ...good, lissen: undefined }, /lissen is not a setting. Did you mean listen/],
  [{ ...good, maxSources: 'many' }, /maxSources is not valid/],
  [{ ...good, workers: 2 }, /Set workers to 1/],
  [{ ...good, kubeconfig: join(dir, 'missing') }, /Cannot read the kubeconfig/],
  [{ ...good, kubeconfig: junk }, /not a valid kubeconfig/],
  [{ ...good, context: 'other' }, /has no context "other"/],
  [{ ...good, backend: 'kcp', shardContext: 'other' }, /has no context "other"/],
  [{ ...good, flat: { profiles: ['other'] } }, /no profile "other"/],
  [{ ...good, stateDir: junk }, /junk/],
  [{ ...good, keysFile: junk }, /is damaged/],
  [{ ...good, tlsCertFile: junk }, /go together/],
  [{ ...good, tlsCertFile: junk, tlsKeyFile: junk }, /not a certificate/],
  [{ ...good, clientCaFile: junk }, /not a CA certificate/],
  [{ ...good, oidcIssuer: 'https://127.0.0.1', oidcAudience: 'a', oidcCaFile: junk }, /not a CA certificate/],
  [{ ...good, listen: takenAddress }, /another program has that port/],
];

await t.test('createGateway rejects with a SettingsError for each kind of mistake', async (t) => {
  for (const [config, message] of mistakes) {
    const error: unknown = await createGateway(config as Config).then(
      (gateway) => gateway.close(),
      (error: unknown) => error,
    );
    t.ok(error instanceof SettingsError, String(message));
    t.match(error, { name: 'SettingsError', message });
  }
});
