import { readFile } from 'node:fs/promises';
import t from 'tap';
import { publishedSchema, referencePage } from '../../config/reference.ts';

const committed = (path: string) => readFile(new URL(import.meta.resolve(`#package/${path}`)), 'utf8');

await t.test(
  'the published schema and the reference page are current; `npm run docs:config` makes them so',
  async (t) => {
    t.strictSame(JSON.parse(await committed('config.schema.json')), publishedSchema());
    t.equal(await committed('docs/configuration.md'), referencePage());
  },
);

await t.test('the schema describes every setting, requires none, and refuses others', async (t) => {
  const { properties, required, additionalProperties } = publishedSchema();
  const undescribed = Object.keys(properties!).filter((key) => !properties![key]!.description);
  t.same(
    { undescribed, required, additionalProperties },
    { undescribed: [], required: undefined, additionalProperties: false },
  );
});
