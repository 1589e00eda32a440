import fc from 'fast-check';
import t from 'tap';
import { printObjects } from '../../../cli/publish/print.ts';
import { documentsOf } from './fixtures.ts';

const head = (name: string): string => `apiVersion: v1\nkind: Thing\nmetadata: {name: ${name}}\n`;
const valueOf = (yaml: string): unknown => documentsOf(`${head('a')}value: ${yaml}`)[0]?.object.value;

t.test('documents and Lists give their objects, each with its place', async (t) => {
  const item = JSON.stringify({ apiVersion: 'v1', kind: 'Thing', metadata: { name: 'b' } });
  const text = `# only a comment\n---\n---\n${head('a')}---\nkind: List\nitems: [${item}]\n---\nkind: List\nitems:\n...\n`;
  t.strictSame(
    documentsOf(text).map(({ origin, object }) => [origin, object.metadata.name]),
    [
      ['in.yaml, document 2 (line 4)', 'a'],
      ['in.yaml, document 3 (line 8), item 1', 'b'],
    ],
  );
});

t.test('values are read as kubectl reads them', async (t) => {
  const cases: [string, unknown][] = [
    ['[yes, off, y, "no"]', [true, false, true, 'no']],
    ['[0644, 0o644, 0x1F, 1_000, 1e3]', [420, 420, 31, 1000, 1000]],
    ['[2024-01-02, 12:30, 1.2.3]', ['2024-01-02', '12:30', '1.2.3']],
    ['9223372036854775807', 9223372036854775807n],
    ['{a: &x {b: 1}, c: {<<: *x, d: 2}}', { a: { b: 1 }, c: { b: 1, d: 2 } }],
    ['{a: 1, a: 2}', { a: 2 }],
    ['{env: null, default: null, data: {a: null}}', { default: null, data: { a: null } }],
  ];
  for (const [yaml, expected] of cases) t.strictSame(valueOf(yaml), expected, yaml);
});

t.test('bad input is refused with its file and document', async (t) => {
  const levels = Array.from({ length: 9 }, (_, at) => `l${at + 1}: &l${at + 1} [${`*l${at},`.repeat(9)}]`);
  const cases: [string, RegExp][] = [
    [`${head('a')}---\na: [1\nb: 2`, /^in.yaml, document 2 \(line 6\) is not YAML: /],
    ['{{- if .Values.on }}\na: b\n{{- end }}', /pass the output of `helm template`/],
    ['404: Not Found', /^in.yaml, document 1 \(line 1\) is not a Kubernetes object: apiVersion: /],
    ['just text', /is not a Kubernetes object: expected object, received string/],
    ['apiVersion: v1\nkind: A\nmetadata: {labels: {a: yes}}', /metadata.labels.a: .* Put the value in quotes/],
    [`${head('a')}a: *missing`, /document 1 .* is not YAML: Unresolved alias/],
    [`${head('a')}a: .inf`, /has the number Infinity/],
    [`${head('a')}a: &a [*a]`, /nested more than 200 levels/],
    [`${head('a')}l0: &l0 x\n${levels.join('\n')}`, /Excessive alias count/],
    [`${head('a')}a: &a ${'x'.repeat(2 ** 20)}\nb: [*a, *a, *a]`, /larger than the 3 MiB/],
  ];
  for (const [text, message] of cases) t.throws(() => documentsOf(text), { name: 'SettingsError', message });
});

t.test('any text is printed so that it reads back', async (t) => {
  const pieces = [
    ' ',
    '\n',
    '\t',
    '\r',
    'a',
    '#',
    ':',
    '- ',
    '---',
    '"',
    "'",
    '\\',
    '0',
    'e',
    '.',
    'y',
    '~',
    '<<',
    '\u0085',
    '\u2028',
    '\ufeff',
    'é',
  ];
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(''));
  const roundTrips = fc.property(text, text, (key, value) => {
    const object = { apiVersion: 'v1', kind: 'Thing', metadata: { name: 'a' }, data: { [key]: [value] }, last: value };
    return JSON.stringify(documentsOf(printObjects([object, object]))[0]?.object) === JSON.stringify(object);
  });
  t.doesNotThrow(() => fc.assert(roundTrips, { seed: 1, numRuns: 1000 }));
  t.equal(
    printObjects([{ a: ['0X1F', '1_0e3', 'on', 2n ** 63n - 1n] }]),
    '---\na:\n  - "0X1F"\n  - "1_0e3"\n  - "on"\n  - 9223372036854775807\n',
  );
});
