import { cp, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { wildgateIn } from '../support/command.ts';
import { startGateway } from '../support/gateway.ts';
import { startWorld } from '../support/world.ts';

const world = await startWorld(t, 'fleet', { tenants: 0 });
const wildgate = wildgateIn(t, world.dir);
const first = await startGateway(t, world, { manageFleet: false });
await first.close();
let copies = 0;

/** A copy of a state folder that has been served from, less these files. */
async function folderWithout(...names: string[]): Promise<string> {
  const folder = join(world.dir, `copy-${copies++}`);
  await cp(first.stateDir, folder, { recursive: true });
  for (const name of names) await rm(join(folder, name));
  return folder;
}

const complaintsOf = (logs: Record<string, unknown>[]) =>
  logs.filter(({ level }) => level !== 'info').map(({ msg }) => msg);
const advice = 'Restore the file from a backup and restart the gateway, or give each client a new kubeconfig.';
const warnings = {
  'keys.json': (folder: string) =>
    `${folder}/keys.json was missing, though ${folder} has been used, so it now holds new keys. Every token issued so far gets 401. ${advice}`,
  'ca.pem': (folder: string) =>
    `${folder}/ca.pem was missing, though ${folder} has been used, so it now holds a new CA. Every kubeconfig printed so far rejects the gateway's certificate. ${advice}`,
};

await t.test('a first start, and one that has lost only what can be made again, say nothing', async (t) => {
  t.same(complaintsOf(first.logs), []);
  const stateDir = await folderWithout('ca.crt', 'serving.pem', 'server.json');
  t.same(complaintsOf((await startGateway(t, world, { manageFleet: false, stateDir })).logs), []);
});

for (const [name, warning] of Object.entries(warnings)) {
  await t.test(`serve and init say that ${name} was lost, and restoring it mends all`, async (t) => {
    const stateDir = await folderWithout(name);
    const gateway = await startGateway(t, world, { manageFleet: false, stateDir });
    t.same(complaintsOf(gateway.logs), [warning(stateDir)]);
    await gateway.close();

    await cp(join(first.stateDir, name), join(stateDir, name));
    const { url } = await startGateway(t, world, { manageFleet: false, stateDir });
    const earlier = await first.client('/', { server: url });
    t.equal((await earlier.request('GET', '/api/v1/namespaces')).status, 200);

    const other = await folderWithout(name);
    const { code, stderr } = await wildgate.run(`init --state-dir ${other}`);
    t.same({ code, stderr }, { code: 0, stderr: `wildgate: ${warning(other)}\n` });
  });
}

await t.test('kubeconfig prints nothing that cannot work', async (t) => {
  const whole = await readFile(join(first.stateDir, 'ca.crt'), 'utf8');
  await wildgate.output('init --state-dir stranger');
  const foreign = await readFile(join(world.dir, 'stranger/ca.crt'), 'utf8');
  const faults: [content: string | undefined, cause: string][] = [
    [whole.slice(0, whole.length / 2), 'is not a whole certificate in PEM'],
    ['', 'is not a whole certificate in PEM'],
    [foreign, "is not the gateway's CA"],
    [undefined, 'is missing'],
  ];
  for (const [content, cause] of faults) {
    const folder = await folderWithout('ca.crt');
    if (content !== undefined) await writeFile(join(folder, 'ca.crt'), content);
    const fix = `Run \`wildgate init\`, which writes it again from ${folder}/ca.pem.`;
    t.same(await wildgate.run(`kubeconfig /flat --state-dir ${folder}`), {
      code: 1,
      stdout: '',
      stderr: `wildgate: ${folder}/ca.crt ${cause}, so no client could verify the gateway. ${fix}\n`,
    });
  }

  const folder = await folderWithout('ca.crt');
  await wildgate.output(`init --state-dir ${folder}`);
  const { stringData } = parse(await wildgate.output(`kubeconfig /flat --format secret --state-dir ${folder}`));
  t.equal(stringData['ca.crt'], whole, 'and its advice works');

  await writeFile(join(world.dir, 'half.crt'), whole + foreign.slice(0, 200));
  const { stderr } = await wildgate.run(`kubeconfig /flat --state-dir ${folder} --tls-ca-file half.crt`);
  t.equal(
    stderr,
    `wildgate: ${await realpath(world.dir)}/half.crt is not a whole certificate in PEM, so no client could verify the gateway. Restore or replace it.\n`,
  );
  const used = await folderWithout('keys.json');
  const keyless = await wildgate.run(`kubeconfig /flat --state-dir ${used}`);
  t.equal(
    keyless.stderr,
    `wildgate: ${used}/keys.json is missing, though ${used} has been used. Restore it from a backup. Or make new keys with \`wildgate init\`: every token issued so far then stops working.\n`,
  );
});

await t.test('keys alone still issue tokens for a gateway whose certificate the system trusts', async (t) => {
  const line = `kubeconfig /flat --keys-file ${first.stateDir}/keys.json --state-dir none --server https://gateway.example`;
  t.same(parse(await wildgate.output(line)).clusters[0].cluster, { server: 'https://gateway.example/flat' });
});
