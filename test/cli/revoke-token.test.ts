import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { newKeys } from '../../auth/keys.ts';
import { isRevoked, lastSerial, revokeToken } from '../../auth/revocation.ts';
import { State } from '../../server/state.ts';
import type { Client } from '../support/client.ts';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { CONFIG_MAPS, numbered, startScriptedFleet } from '../support/scripted.ts';

const { upstream, gateway } = await startScriptedFleet(t, ['alpha']);
const replica = await startGateway(t, upstream, { manageFleet: false });
const wildgate = wildgateIn(t, upstream.dir);
const revoke = (name: string) => wildgate.output(['revoke-token', name, '--state-dir', 'state']);
const statusOf = async (client: Client) => (await client.request('GET', '/version')).status;
const keysFile = join(gateway.stateDir, 'keys.json');
const storedKeys = async () => JSON.parse(await readFile(keysFile, 'utf8'));

await t.test('a name is revoked on every replica, and can be used again', async (t) => {
  const revoked = [await gateway.client('/', { name: 'ci' }), await replica.client('/', { name: 'ci', as: 'ann' })];
  const other = await gateway.client('/', { name: 'other' });
  const watches = await Promise.all([...revoked, other].map((client) => client.watch(CONFIG_MAPS)));
  t.ok(await eventually(() => replica.logs.some(({ caller, tokenName }) => caller === 'ann' && tokenName === 'ci')));

  await revoke('ci');
  const renewed = await replica.client('/', { name: 'ci' });
  t.equal(await statusOf(renewed), 200);
  t.same([await watches[0]!.ended, await watches[1]!.ended, watches[2]!.end], ['finished', 'finished', undefined]);
  for (const client of revoked)
    t.match(await client.request('GET', '/version'), { status: 401, body: { message: /the token has been revoked/ } });
  t.same([await statusOf(other), await statusOf(renewed)], [200, 200]);

  await revoke('ci');
  t.ok(await eventually(async () => (await statusOf(renewed)) === 401), 'and be revoked again');
});

await t.test('a token without a name is revoked by what the log calls it', async (t) => {
  const client = await gateway.client('/');
  await client.request('GET', '/marker');
  const { caller } = await eventually(() => gateway.logs.find(({ path }) => path === '/marker'));
  await revoke(String(caller));
  t.ok(await eventually(async () => (await statusOf(client)) === 401));
});

await t.test('the keys have format 2 for as long as they hold revocations', async (t) => {
  await wildgate.output('rotate-key --state-dir state');
  t.hasStrict(await storedKeys(), { formatVersion: 2, revokedTokens: [{ name: 'ci' }] });
  await wildgate.output('rotate-key --revoke --state-dir state');
  const { formatVersion, revokedTokens } = await storedKeys();
  t.same([formatVersion, revokedTokens], [1, undefined]);
});

await t.test('of revocations made at once, none is lost', async (t) => {
  const state = new State({ stateDir: gateway.stateDir });
  const names = numbered('name', 8);
  await Promise.all(names.map((name) => state.updateKeys((keys) => revokeToken(keys, name, Date.now()))));
  t.same((await state.keys()).revokedTokens?.map(({ name }) => name).sort(), names);
});

await t.test('a clock that has gone back does not spare a token', async (t) => {
  const keys = revokeToken(newKeys(), 'ci', 5000);
  const token = { signedWith: keys.signingKeys[0]?.kid, name: 'ci', issuedAfter: lastSerial(keys) };
  t.same([isRevoked(keys, token), isRevoked(revokeToken(keys, 'ci', 1000), token)], [false, true]);
});

await t.test('bad input, and a name past the limit, are refused', async (t) => {
  await t.rejects(revoke(''), /A token's name must have 1 to 512 bytes/);
  await t.rejects(wildgate.output('revoke-token ci --state-dir nowhere'), /There are no keys at/);
  const revokedTokens = numbered('name', 1000).map((name) => ({ name, serial: 1 }));
  await writeFile(keysFile, JSON.stringify({ ...(await storedKeys()), revokedTokens }));
  await t.rejects(revoke('one-more'), /1000 names are revoked, which is the limit/);
  await t.resolves(revoke('name7'), 'but not one that is listed');
});
