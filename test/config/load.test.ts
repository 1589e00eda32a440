import { writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import t from 'tap';
import { sourcesOf, withSettings } from '../../cli/settings.ts';
import { loadSettings } from '../../config/load.ts';
import { flagOf, jsonSchema, type SettingInfo, variableOf } from '../../config/schema.ts';
import { rejectionOf } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';

const dir = await scratchFolder(t);

async function load(content: string | Buffer, env: NodeJS.ProcessEnv = {}, args: string[] = []) {
  const file = join(dir, 'wildgate.yaml');
  await writeFile(file, content);
  const command = withSettings(new Command().exitOverride()).parse(['--config', file, ...args], { from: 'user' });
  return loadSettings({ ...sourcesOf(command), env: { KUBECONFIG: '/fleet', ...env } });
}

const samples: Record<string, unknown> = {
  workspaces: { prod: { id: 'eu' } },
  shardPins: { alpha: 1 },
  traffic: { limits: [{ name: 'all', perSecond: 5 }] },
  flat: { profiles: ['cert-manager'] },
  oidcAlgorithms: ['ES384', 'EdDSA'],
};

function sampleOf(key: string, { type, enum: choices, isPath, default: fallback }: SettingInfo): unknown {
  if (key in samples) return samples[key];
  if (choices) return choices.find((choice) => choice !== fallback);
  if (type === 'string') return isPath ? '/a/path' : /listen/i.test(key) ? '127.0.0.1:7' : 'https://sample.example';
  return { boolean: !fallback, integer: 7, number: 7, object: {}, array: [] }[type!];
}

await t.test('each setting means the same as a key, as a flag and as a variable', async (t) => {
  const values = Object.entries(jsonSchema().properties!).map(([key, info]) => [key, sampleOf(key, info)] as const);
  const texts = values.map(([key, value]) => [key, typeof value === 'string' ? value : JSON.stringify(value)] as const);
  const fromFile = await load(JSON.stringify(Object.fromEntries(values)));
  t.has(fromFile, Object.fromEntries(values));
  t.same(await load('', Object.fromEntries(texts.map(([key, text]) => [variableOf(key), text]))), fromFile);
  t.same(
    await load(
      '',
      {},
      texts.flatMap(([key, text]) => [flagOf(key), text]),
    ),
    fromFile,
  );
});

await t.test('a flag wins over a variable, that over the file, and that over KUBECONFIG', async (t) => {
  const env = { WILDGATE_MAX_DEPTH: '2', WILDGATE_MAX_SOURCES: '2', WILDGATE_OIDC_ALGORITHMS: 'ES256, EdDSA' };
  t.hasStrict(
    await load('{kubeconfig: /own, maxDepth: 1, maxSources: 1}', env, ['--max-depth', '3', '--manage-fleet']),
    {
      kubeconfig: '/own',
      maxSources: 2,
      maxDepth: 3,
      manageFleet: true,
      oidcAlgorithms: ['ES256', 'EdDSA'],
    },
  );
});

await t.test('a file means the same however it was saved', async (t) => {
  const text = '# settings\ncontext: Café\nmaxSources: 12\nmanageFleet: true\n';
  const forms = {
    'a byte order mark': `\uFEFF${text}`,
    CRLF: text.replaceAll('\n', '\r\n'),
    CR: text.replaceAll('\n', '\r'),
    'UTF-16': Buffer.from(`\uFEFF${text}`, 'utf16le'),
    'quoted by a template': 'context: "Café"\nmaxSources: "12"\nmanageFleet: "true"\nstateDir:\n',
    JSON: '{"$schema": "x",\n\t"context": "Caf\\u00e9", "maxSources": 12, "manageFleet": true}',
  };
  for (const [name, form] of Object.entries(forms))
    t.hasStrict(await load(form), { context: 'Café', maxSources: 12, manageFleet: true }, name);
});

await t.test('a name that looks like a number keeps its spelling', async (t) => {
  t.hasStrict(await load('context: 1.10\nworkspaces: {1.10: {id: old}}'), {
    context: '1.10',
    workspaces: { '1.10': { id: 'old' } },
  });
});

await t.test("paths count from the file's folder or from home, and only kubeconfig is a list", async (t) => {
  t.hasStrict(await load('kubeconfig: "a:~/b:"\nstateDir: c:d', {}, ['--keys-file=~/keys']), {
    kubeconfig: `${join(dir, 'a')}:${join(homedir(), 'b')}`,
    stateDir: join(dir, 'c:d'),
    keysFile: join(homedir(), 'keys'),
  });
});

await t.test('a mistake is reported with its place, and the nearest valid key', async (t) => {
  const file = join(dir, 'wildgate.yaml');
  const mistakes: [string, string, NodeJS.ProcessEnv?][] = [
    ['flat:\n  profile: [a]', `${file}:2: flat.profile is not a setting. Did you mean profiles?`],
    ['workspaces:\n  a:\n    di: b', `${file}:3: workspaces.a.di is not a setting. Did you mean id?`],
    ['\nlisten: 8443', `${file}:2: listen is not valid: expected HOST:PORT, such as 127.0.0.1:8443.`],
    ['maxSources: many', `${file}:1: maxSources is not valid: expected number, received string.`],
    ['context: a\ncontext: b', `${file}:2 is not valid YAML or JSON: Map keys must be unique.`],
    [
      'context: a\n---\ncontext: b',
      `${file}:2 is not valid YAML or JSON: a second document begins, and only one is read.`,
    ],
    [
      'context: *prod',
      `${file} is not valid YAML: Unresolved alias (the anchor must be set before the alias): prod. Put quotes around text that starts with *.`,
    ],
    ['- a', `${file} must be a map of settings, such as "listen: 127.0.0.1:8443".`],
    ['tlsCertFile: a', '--tls-cert-file and --tls-key-file go together. Give both, or neither.'],
    ['', 'WILDGATE_MAX_DEPTH is not valid: expected number, received string.', { WILDGATE_MAX_DEPTH: '*a' }],
    ['', 'WILDGATE_STATEDIR is not a setting. Did you mean WILDGATE_STATE_DIR?', { WILDGATE_STATEDIR: 'a' }],
  ];
  for (const [content, message, env] of mistakes) t.equal(await rejectionOf(load(content, env)), message, message);
  await t.resolves(
    load('', { WILDGATE_PORT: 'tcp://a:443', WILDGATE_SERVICE_HOST: 'a' }),
    "a Service's variables are none",
  );
});
