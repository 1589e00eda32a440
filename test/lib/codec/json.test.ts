import { Readable } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { indexJson, JsonError, type JsonProblem } from '../../../lib/codec/json-index.ts';
import { readLines } from '../../../lib/codec/json-lines.ts';
import { fill, limits, linearSeconds, secondsFor, seeded } from '../kube/checks.ts';

const parse = (text: string) => JsonNode.parse(Buffer.from(text));

/** Why the indexer refuses a text, if it does. */
function check(
  text: string,
  maxDepth = limits.maxDepth,
  maxValues = Number.POSITIVE_INFINITY,
): JsonProblem | undefined {
  try {
    indexJson(Buffer.from(text), { maxDepth, maxValues });
    return undefined;
  } catch (error) {
    if (error instanceof JsonError) return error.problem;
    throw error;
  }
}

/** The oracle. `JSON.parse` keeps one of two equal keys, so a text with duplicates has more keys than its value. */
function isJsonWithDistinctKeys(text: string): boolean {
  const keysIn = (json: string) => json.replace(/"(?:\\.|[^"\\])*"/g, '').split(':').length - 1;
  return passes(() => JSON.parse(text)) && keysIn(text) === keysIn(JSON.stringify(JSON.parse(text)));
}

function passes(work: () => unknown): boolean {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}

const tricky = fc.string({
  unit: fc.constantFrom('a', '"', '\\', '{', '}', '[', ']', ',', ':', ' ', '\n', 'é', '🌱'),
  maxLength: 4,
});
const values = fc
  .jsonValue({ maxDepth: 4, stringUnit: tricky.filter((text) => text !== '') })
  .map((value) => JSON.stringify(value));

/** JSON with random space around its punctuation. */
const spaced = fc
  .tuple(values, fc.array(fc.constantFrom('', ' ', '\n\t', '\r'), { minLength: 1 }))
  .map(([text, spaces]) => {
    let next = 0;
    const space = () => spaces[next++ % spaces.length];
    return text.replace(/"(?:\\.|[^"\\])*"|[{}[\],:]/g, (token) => `${space()}${token}${space()}`);
  });

function rebuilt(node: JsonNode): unknown {
  if (node.isArray) return node.items().map(rebuilt);
  if (node.isObject) return Object.fromEntries(node.entries().map(([key, child]) => [key, rebuilt(child)]));
  return node.text() ?? node.value();
}

await t.test('a node reads what JSON.parse does, and keeps its bytes', async (t) => {
  const property = fc.property(spaced, (text) => {
    const node = parse(text);
    return isDeepStrictEqual(rebuilt(node), JSON.parse(text)) && node.bytes().toString() === text.trim();
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test(
  'any series of edits gives what it gives on plain values, and none changes the original of a copy',
  async (t) => {
    const edit = fc.record({
      path: fc.array(fc.nat(), { maxLength: 3 }),
      action: fc.constantFrom('add', 'remove', 'replace'),
      key: tricky,
      text: values,
      onCopy: fc.boolean(),
    });
    const property = fc.property(spaced, fc.array(edit, { maxLength: 8 }), (text, edits) => {
      let root = parse(`[${text}]`);
      const model = [JSON.parse(text)];
      const originals = [];
      return edits.every(({ path, action, key, text, onCopy }) => {
        if (onCopy) {
          originals.push({ node: root, bytes: Buffer.from(root.bytes()) });
          root = root.copy();
        }
        let [node, plain] = [root, model as Record<string, unknown> | unknown[]];
        const pick = (choice: number) => {
          const name = Object.keys(plain)[choice % Object.keys(plain).length] ?? '';
          return { name, child: node.isArray ? node.items()[Number(name)] : node.get(name) };
        };
        for (const choice of path) {
          const { name, child } = pick(choice);
          if (child?.isObject || child?.isArray) [node, plain] = [child, Reflect.get(plain, name)];
        }
        const { name, child } = pick(key.length);
        if (action === 'add' || !child) {
          if (node.isArray) node.push(JSON.parse(text));
          else node.set(key, parse(text));
          Reflect.set(plain, Array.isArray(plain) ? plain.length : key, JSON.parse(text));
        } else if (action === 'replace') {
          child.replace(JSON.parse(text));
          Reflect.set(plain, name, JSON.parse(text));
        } else {
          node.remove(node.isArray ? child : name);
          if (Array.isArray(plain)) plain.splice(Number(name), 1);
          else delete plain[name];
        }
        const areUnchanged = originals.every(({ node, bytes }) => node.bytes().equals(bytes));
        return areUnchanged && isDeepStrictEqual(root.value(), model) && isDeepStrictEqual(rebuilt(root), model);
      });
    });
    t.doesNotThrow(() => fc.assert(property, seeded));
  },
);

await t.test('an edit leaves its neighbours byte for byte', async (t) => {
  const node = parse('{ "big": 9223372036854775807, "9":1.0 ,"m":null,"s":"\\u0041" }');
  node.ensure('m').set('a', 'b');
  t.equal(node.bytes().toString(), '{ "big": 9223372036854775807, "9":1.0 ,"m":{"a":"b"},"s":"\\u0041" }');
});

await t.test('reading the wrong type gives nothing', async (t) => {
  for (const node of ['1', 'null', 'true'].map(parse)) {
    t.strictSame([node.text(), node.get('a'), node.entries(), node.items()], [undefined, undefined, [], []]);
  }
  t.strictSame([parse('["a"]').get(''), parse('{"a":1}').items()], [undefined, []]);
});

await t.test('the indexer names why it refuses a text', async (t) => {
  const syntax = (offset: number): JsonProblem => ({ type: 'syntax', offset });
  const table: [string, JsonProblem?][] = [
    ['{"a":{"a":1},"b":[{"a":1},{"a":"a"}]}'],
    ['["[[[[","a","a"]'],
    ['{"a":1,"a" :2}', { type: 'duplicateKey', key: 'a' }],
    ['{"a":{"b":1},"\\u0061":2}', { type: 'duplicateKey', key: 'a' }],
    ['{"\\x":1}', syntax(3)],
    ['{"a":1}{}', syntax(7)],
    ['{"a" 1}', syntax(5)],
    ['{"a":1,}', syntax(7)],
    ['[1, tru]', syntax(4)],
    ['[1}', syntax(2)],
    ['["a', syntax(3)],
    ['\ufeff{}', syntax(0)],
    ['', syntax(0)],
    ['[[[[]]]]', { type: 'tooDeep', limit: 3 }],
    ['[1,2,3,4,5,6,7,8]'],
    ['[1,2,3,4,5,6,7,8,9]', { type: 'tooManyValues', limit: 8 }],
    ['[{},{},{},{}]'],
    ['[{},{},{},{},1]', { type: 'tooManyValues', limit: 8 }],
  ];
  for (const [text, problem] of table) t.strictSame(check(text, 3, 8), problem, text);
});

await t.test('the indexer passes valid JSON, and nothing that JSON.parse refuses', async (t) => {
  const damaged = fc.property(spaced, fc.nat(), tricky, (text, place, noise) => {
    const at = place % text.length;
    const changed = Buffer.from(text.slice(0, at) + noise + text.slice(at + 1)).toString();
    return check(changed) !== undefined || isDeepStrictEqual(rebuilt(parse(changed)), JSON.parse(changed));
  });
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(spaced, (text) => check(text) === undefined),
      seeded,
    ),
  );
  t.doesNotThrow(() => fc.assert(damaged, seeded));
});

await t.test('JsonNode.parse takes just what JSON.parse takes, less duplicate keys', async (t) => {
  const agrees = (bytes: Buffer) => {
    const [plain, fast] = [isJsonWithDistinctKeys(String(bytes)), passes(() => JsonNode.parse(bytes))];
    return plain === fast && (!fast || isDeepStrictEqual(rebuilt(JsonNode.parse(bytes)), JSON.parse(String(bytes))));
  };
  const noise = fc.oneof(
    fc.uint8Array({ maxLength: 2 }),
    fc
      .constantFrom(...'\\ \\u \\u00e \\u0041 - + . e E 0 00 1e5 tru null " : , { } [ ]'.split(' '))
      .map((text) => Buffer.from(text)),
  );
  const damaged = fc.tuple(spaced, fc.nat(), fc.nat(2), noise).map(([text, place, cut, added]) => {
    const bytes = Buffer.from(text);
    const at = place % (bytes.length + 1);
    return Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)]);
  });
  // Spellings of one key, keys with equal hashes ("Aa" and "BB"), and bytes that all decode to U+FFFD.
  const key = fc.constantFrom(
    'a',
    '\\u0061',
    'Aa',
    'BB',
    'B\\u0042',
    '/',
    '\\/',
    '\xc3\xa9',
    '\\u00e9',
    '\xff',
    '\xfe',
    '',
  );
  const keyed = fc.tuple(fc.array(key, { maxLength: 4 }), fc.nat(20)).map(([keys, others]) => {
    const members = [...keys.slice(0, 1), ...Array(others).keys(), ...keys.slice(1)].map((name) => `"${name}":{"a":1}`);
    return Buffer.from(`[{${members.join()}}]`, 'latin1');
  });
  for (const texts of [damaged, keyed])
    t.doesNotThrow(() => fc.assert(fc.property(texts, agrees), { ...seeded, numRuns: 5000 }));
  for (const depth of [10_016, 10_017])
    t.equal(
      passes(() => parse('['.repeat(depth) + ']'.repeat(depth))),
      depth === 10_016,
      `depth ${depth}`,
    );
});

await t.test('a member is found by its key, however that is spelt', async (t) => {
  const node = parse('{"Aa":1,"B\\u0042":2,"é":3,"\\"":4}');
  t.strictSame(
    ['Aa', 'BB', 'é', '"', 'C#'].map((key) => node.get(key)?.value()),
    [1, 2, 3, 4, undefined],
  );
});

await t.test('a text with more values than fit the scratch space is read whole', async (t) => {
  const items = parse(JSON.stringify(Array.from({ length: 200_000 }, (_, n) => ({ n })))).items();
  t.strictSame([items.length, items.at(-1)?.get('n')?.value()], [200_000, 199_999]);
});

await t.test('the largest bodies are checked, read and edited quickly', async (t) => {
  const bodies = {
    'trailing space': `{}${fill(' ')}`,
    'leading space': `${fill(' ')}{}`,
    escapes: `{"a":"${fill('\\\\')}"}`,
    'open brackets': fill('['),
    quotes: fill('"'),
    elements: `{"a":[${fill('"a", ')}0]}`,
    keys: `{${Array.from({ length: 250_000 }, (_, index) => `"${index}":0`).join()}}`,
  };
  for (const [name, text] of Object.entries(bodies)) {
    const seconds = secondsFor(() => {
      if (check(text) !== undefined) return;
      const node = parse(text);
      for (const item of node.get('a')?.items() ?? []) item.text();
      node.set('z', 1);
      node.bytes();
    });
    t.ok(seconds < linearSeconds, `${name}: ${seconds} s`);
  }
});

async function linesOf(chunks: Buffer[]): Promise<string[]> {
  const lines: string[] = [];
  for await (const batch of readLines(Readable.from(chunks)))
    lines.push(...batch.map((node) => node.bytes().toString()));
  return lines;
}

await t.test('readLines gives the same values however the stream is cut', async (t) => {
  const property = fc.asyncProperty(
    fc.array(values),
    fc.constantFrom('\n', '\r\n', '\n \n'),
    fc.array(fc.nat()),
    async (lines, ending, places) => {
      const bytes = Buffer.from(lines.map((line) => line + ending).join(''));
      const cuts = [0, ...places.map((place) => place % (bytes.length + 1)).sort((a, b) => a - b)];
      return isDeepStrictEqual(await linesOf(cuts.map((cut, index) => bytes.subarray(cut, cuts[index + 1]))), lines);
    },
  );
  await t.resolves(fc.assert(property, { ...seeded, numRuns: 300 }));
  await t.rejects(linesOf([Buffer.from('{}\n{"a"')]), /middle of an event/);
});

await t.test('a quick search sees the bytes and every edit', async (t) => {
  const edits: ((node: JsonNode) => unknown)[] = [
    (node) => node.get('a')?.set('b', 'x--y'),
    (node) => node.get('a')?.set('x--y', 1),
    (node) => node.set('c', { d: ['x--y'] }),
  ];
  for (const edit of edits) {
    const node = JsonNode.of({ a: { b: 'x' }, z: 1 });
    node.set('z', 2);
    t.notOk(node.mayMatch(/--/));
    edit(node);
    t.ok(node.mayMatch(/--/) && node.copy().mayMatch(/--/));
  }
});
