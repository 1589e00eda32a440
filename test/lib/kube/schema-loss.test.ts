import t from 'tap';
import { commandToAllowLoss, lossesOf } from '../../../lib/kube/schema-loss.ts';

const text = { type: 'string' };
const preserving = { 'x-kubernetes-preserve-unknown-fields': true };
const object = (properties: object, more: object = {}) => ({ type: 'object', properties, ...more });
const list = (items: object, more: object = {}) => ({ type: 'array', items, ...more });
const mapOf = (values: unknown) => ({ type: 'object', additionalProperties: values });
const version = (name: string, spec: object, more: object = {}) => ({
  name,
  served: true,
  storage: false,
  schema: object({ spec }),
  ...more,
});
const stored = (name: string, spec: object) => version(name, spec, { storage: true });

const fields: [title: string, before: object, after: object, losses: string[]][] = [
  ['nothing changes', object({ a: text }), object({ a: text }), []],
  ['a field is added', object({ a: text }), object({ a: text, b: text }), []],
  ['a field is renamed', object({ colour: text }), object({ color: text }), ['the field spec.colour']],
  [
    'a field with a name that all objects have',
    object({ constructor: text }),
    object({}),
    ['the field spec.constructor'],
  ],
  ['a field of list elements', list(object({ a: text })), list(object({})), ['the field spec[].a']],
  ['a field of map values', mapOf(object({ a: text })), mapOf(object({})), ['the field spec.*.a']],
  ['a map becomes a struct', mapOf(text), object({ a: text }), ['the fields spec.*']],
  ['a struct becomes a map', object({ a: text }), mapOf(text), []],
  [
    'a struct becomes a map of anything, which prunes within',
    object({ a: object({ b: text }) }),
    mapOf(true),
    ['the field spec.a.b'],
  ],
  ['a type changes', object({ a: text }), object({ a: { type: 'integer' } }), ['the type string of spec.a']],
  ['a value becomes a list', text, list(text), ['the type string of spec']],
  ['integers become numbers', { type: 'integer' }, { type: 'number' }, []],
  ['numbers become integers', { type: 'number' }, { type: 'integer' }, ['the type number of spec']],
  ['strings become int-or-string', text, { 'x-kubernetes-int-or-string': true }, []],
  ['int-or-string becomes strings', { 'x-kubernetes-int-or-string': true }, text, ['the type int-or-string of spec']],
  ['a field becomes an unknown one that is kept', object({ a: object({ b: text }) }), object({}, preserving), []],
  ['unknown fields are no longer kept', object({}, preserving), object({ a: text }), ['the fields spec.*']],
  ['an unknown field gets a plain type', object({}, preserving), object({ a: text }, preserving), []],
  [
    'an unknown field gets fields',
    object({}, preserving),
    object({ a: object({}) }, preserving),
    ['the fields spec.a.*'],
  ],
  [
    "a list no longer keeps its elements' unknown fields",
    list(object({}), preserving),
    list(object({})),
    ['the fields spec[].*'],
  ],
  [
    'an embedded object becomes a plain one',
    object({}, { 'x-kubernetes-embedded-resource': true }),
    object({ kind: text }),
    ['the field spec.apiVersion', 'the field spec.metadata'],
  ],
];

for (const [title, before, after, losses] of fields) {
  const storage = { versions: [stored('v1', before)], storedVersions: ['v1'] };
  t.same(lossesOf(storage, { versions: [stored('v1', after)] }), losses, title);
}

const [full, bare] = [object({ a: text }), object({})];
const webhook = { conversion: { strategy: 'Webhook' } };
const versions: [title: string, before: object, after: object, losses: string[]][] = [
  [
    'a stored version goes',
    { versions: [stored('v1', full)] },
    { versions: [stored('v2', full)] },
    ['the stored version v1'],
  ],
  [
    'a version goes that was never stored',
    { versions: [stored('v1', full), version('v0', full)] },
    { versions: [stored('v1', full)] },
    [],
  ],
  [
    'a version went earlier',
    { versions: [version('v1', full, { served: false }), stored('v2', bare)] },
    { versions: [stored('v2', bare)] },
    [],
  ],
  [
    'a version comes that lacks a field',
    { versions: [stored('v1', full)] },
    { versions: [stored('v1', full), version('v2', bare)] },
    ['the field spec.a'],
  ],
  [
    'the same, with a webhook to convert',
    { versions: [stored('v1', full)] },
    { versions: [version('v1', full), stored('v2', bare)], ...webhook },
    [],
  ],
  [
    'a version has always lacked it',
    { versions: [stored('v1', full), version('v2', bare)] },
    { versions: [stored('v1', full), version('v2', bare)] },
    [],
  ],
  [
    'that version becomes the stored one',
    { versions: [stored('v1', full), version('v2', bare)] },
    { versions: [version('v1', full), stored('v2', bare)] },
    ['the field spec.a'],
  ],
  [
    'the webhook goes',
    { versions: [stored('v1', full), version('v2', bare)], ...webhook },
    { versions: [stored('v1', full), version('v2', bare)] },
    ['the field spec.a'],
  ],
];

for (const [title, before, after, losses] of versions)
  t.same(lossesOf({ storedVersions: ['v1'], ...before } as never, after as never), losses, title);

t.equal(
  commandToAllowLoss(
    { metadata: { name: 'v3', annotations: { 'wildgate.dev/may-drop-data-of': 'v1' } } } as never,
    'v2; rm $x',
  ),
  'kubectl annotate --overwrite apiresourceschema v3 wildgate.dev/may-drop-data-of=v1,v2__rm__x',
  "the command keeps earlier names, and a tenant's text cannot add to it",
);
