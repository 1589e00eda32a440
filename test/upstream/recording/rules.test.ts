import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { parseRules, readRules } from '../../../upstream/recording/rules.ts';
import { rejectionOf } from '../../support/messages.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { list, MAPS, recording, replaying } from './rig.ts';

const WATCH = `${MAPS}?watch=true&resourceVersion=1`;
const passed = { unmatched: [], missing: [] };

const ignoring = (...rules: object[]) => parseRules(JSON.stringify({ ignore: rules }));
const stored = (name: string, version: number, data = {}) => ({
  metadata: { name, namespace: 'default', uid: `uid${version}`, resourceVersion: String(version) },
  data,
});

t.test('a rule ignores its field, in any form of write, and nothing else', async (t) => {
  const forms = {
    'an object': (host: string, colour: string) => ({ data: { colour }, spec: { nodes: [{ host }] } }),
    'a JSON patch': (host: string, colour: string) => [
      { op: 'add', path: '/spec/nodes/0', value: { host } },
      { op: 'add', path: '/data/colour', value: colour },
    ],
  };
  const rules: [rule: object, applies: boolean][] = [
    [{ field: 'spec.nodes[0].host' }, true],
    [{ field: 'body.spec.nodes[*].host', resource: 'configmaps' }, true],
    [{ field: 'spec' }, true],
    [{ pattern: 'runner-\\d+' }, true],
    [{ field: 'spec.node' }, false],
    [{ field: 'spec.nodes[1].host' }, false],
    [{ field: 'spec', resource: 'secrets' }, false],
  ];
  for (const [form, body] of Object.entries(forms)) {
    const tape = recording();
    await tape.exchange(`PATCH ${MAPS}/a`, {}, { body: body('runner-1', 'red') });
    for (const [rule, applies] of rules) {
      const { send } = replaying(t, tape, ignoring(rule));
      const codes = [];
      for (const colour of ['blue', 'red'])
        codes.push((await send(`PATCH ${MAPS}/a`, { body: body('runner-22', colour) })).code);
      t.strictSame(codes, [400, applies ? 200 : 400], `${JSON.stringify(rule)} in ${form}`);
    }
  }
});

t.test('a controller reads back its own value of an ignored field, and only there', async (t) => {
  const tape = recording();
  const result = stored('a', 2, { host: 'then', other: 'then' });
  await tape.exchange(`POST ${MAPS}`, result, { body: { metadata: { name: 'a' }, data: { host: 'then' } } });
  await tape.exchange(`GET ${MAPS}`, list(3, result, stored('b', 3, { host: 'then' })));

  const { send } = replaying(t, tape, ignoring({ field: 'data.host' }));
  const mine = stored('a', 2, { host: 'now', other: 'then' });
  t.strictSame((await send(`POST ${MAPS}`, { body: { metadata: { name: 'a' }, data: { host: 'now' } } })).body, mine);
  t.strictSame((await send(`GET ${MAPS}`)).body.items, [mine, stored('b', 3, { host: 'then' })]);
});

for (const rule of [{ field: 'metadata.name', resource: 'configmaps' }, { pattern: 'job-[a-z]{5}' }]) {
  t.test(`with ${JSON.stringify(rule)}, each random name stands for one recorded name throughout`, async (t) => {
    const tape = recording();
    const emit = await tape.watch(WATCH);
    for (const [index, name] of ['job-aaaaa', 'job-bbbbb'].entries()) {
      await tape.exchange(`GET ${MAPS}/${name}`, {}, { code: 404 });
      await tape.exchange(`POST ${MAPS}`, stored(name, index + 2), { body: { metadata: { name } } });
      await emit('ADDED', stored(name, index + 2));
    }
    await tape.exchange('PATCH /apis/a/v1/plants/fern/status', {}, { body: { status: { job: 'job-bbbbb' } } });
    await tape.exchange(`DELETE ${MAPS}/job-bbbbb`, { kind: 'Status' });

    const { send, watch, report } = replaying(t, tape, ignoring(rule));
    const seen = await watch(WATCH);
    for (const name of ['job-xxxxx', 'job-yyyyy']) {
      t.equal((await send(`GET ${MAPS}/${name}`)).code, 404);
      t.equal((await send(`POST ${MAPS}`, { body: { metadata: { name } } })).body.metadata.name, name);
      t.equal((await send(`POST ${MAPS}`, { body: { metadata: { name } } })).code, 409);
    }
    t.strictSame(await seen(), ['ADDED job-xxxxx', 'ADDED job-yyyyy']);
    await send('PATCH /apis/a/v1/plants/fern/status', { body: { status: { job: 'job-yyyyy' } } });
    await send(`DELETE ${MAPS}/job-yyyyy`);
    t.strictSame(report(), passed);
    t.equal((await send(`DELETE ${MAPS}/job-xxxxx`)).code, 400, 'the other one was never deleted');
    t.equal((await send(`POST ${MAPS}`, { body: { metadata: { name: 'job-zzzzz' } } })).code, 400, 'nor a third made');
  });
}

t.test('an ignored name does not let a known object stand for another', async (t) => {
  const tape = recording();
  await tape.exchange(`GET ${MAPS}`, list(3, stored('old', 2), stored('precious', 3)));
  await tape.exchange(`DELETE ${MAPS}/old`, { kind: 'Status' });
  const { send } = replaying(t, tape, ignoring({ field: 'metadata.name' }));
  t.equal((await send(`DELETE ${MAPS}/precious`)).code, 400);
  t.equal((await send(`DELETE ${MAPS}/old`)).code, 200);
});

t.test('a file of rules is read as people save it, and a wrong one is refused with the reason', async (t) => {
  const file = join(await scratchFolder(t), 'rules.yaml');
  const read = (text: string) => writeFile(file, text).then(() => readRules(file));
  t.strictSame(
    await read('\ufeff# Ours\r\n---\r\nignore:\r\n  - field: data.host\r\n---\r\n---\r\nignore: [{ pattern: a+ }]\r\n'),
    ignoring({ field: 'data.host' }, { pattern: 'a+' }),
  );
  t.strictSame(await read(''), []);

  const refusals = {
    'ignore: [{ feild: a }]': 'ignore[0]: Unrecognized key: "feild"',
    'ignore: [{ field: a, pattern: b }]': 'ignore[0]: expected either field or pattern',
    'ignore: [{ pattern: "a*" }]': 'ignore[0].pattern: it matches empty text',
    'ignore: [{ pattern: "(" }]': 'ignore[0].pattern: Invalid regular expression: /(/: Unterminated group',
    'ignore: [{ field: a, resource: Pod }]':
      'ignore[0].resource: expected a plural in lower case, such as configmaps or deployments.apps',
    '- field: a': 'at the top: Invalid input: expected object, received array',
    'ignore: []\nignore: []': 'Map keys must be unique at line 2, column 1',
  };
  for (const [text, why] of Object.entries(refusals))
    t.equal(await rejectionOf(read(text)), `The rules in ${file} are not valid: ${why}.`);
  t.match(await rejectionOf(readRules(`${file}.absent`)), /^Cannot read the rules .*ENOENT/);
});
