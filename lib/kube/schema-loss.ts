/** What a custom resource's objects would lose under another schema. An API server prunes them on their next write. */
import type { APIResourceSchema, Crd, SchemaVersion } from './kcp-shapes.ts';

/** On an APIResourceSchema: the names of the schemas that it may replace though data is lost, with commas between. */
export const allowLossAnnotation = 'wildgate.dev/may-drop-data-of';

/** The reason of a binding's condition while a change waits for that annotation. */
export const schemaHeldBack = 'SchemaChangeHeldBack';

type Definition = Pick<APIResourceSchema['spec'], 'versions' | 'conversion'>;

/** A definition in use, and the versions in which it may have objects. */
export interface Storage extends Definition {
  storedVersions: readonly string[];
}

interface Schema {
  type?: string;
  properties?: Record<string, Schema> | null;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  'x-kubernetes-int-or-string'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
}

export function storageOfCrd(crd: Crd): Storage {
  const versions = crd.spec.versions.map((version) => ({
    ...version,
    schema: version.schema?.openAPIV3Schema,
  }));
  return { conversion: crd.spec.conversion, versions, storedVersions: crd.status?.storedVersions ?? [] };
}

export const storageOfSchema = ({ spec }: APIResourceSchema): Storage => ({
  ...spec,
  storedVersions: spec.versions.filter(({ storage }) => storage).map(({ name }) => name),
});

/** Each loss in words, such as `the field spec.colour`. */
export function lossesOf(before: Storage, after: Definition): string[] {
  const losses = before.versions.flatMap((old) => {
    const isStored = before.storedVersions.includes(old.name);
    const same = after.versions.find(({ name }) => name === old.name);
    // Without a webhook, versions differ only in name, and a write in any of them prunes by that version's schema.
    const others =
      isStored && !converts(after) ? after.versions.filter((other) => other !== same && isUsed(other)) : [];
    return [
      ...(isStored && isUsed(old) && !same ? [`the stored version ${old.name}`] : []),
      ...(same && (isStored || old.served) ? lossesBetween(old, same) : []),
      ...others.flatMap((other) => newLosses(before, old, other)),
    ];
  });
  return [...new Set(losses)];
}

const converts = ({ conversion }: Definition): boolean => conversion?.strategy === 'Webhook';
const isUsed = ({ served, storage }: SchemaVersion): boolean => served || storage;

/**
 * What objects stored as `stored` lose when written as `target`. Losses that `target` already caused are left out,
 * unless it now becomes the storage version.
 */
function newLosses(before: Storage, stored: SchemaVersion, target: SchemaVersion): string[] {
  const earlier = before.versions.find(({ name }) => name === target.name);
  const isAsBefore = earlier && !converts(before) && isUsed(earlier) && (earlier.storage || !target.storage);
  const known = new Set(isAsBefore ? lossesBetween(stored, earlier) : []);
  return lossesBetween(stored, target).filter((loss) => !known.has(loss));
}

function lossesBetween(before: SchemaVersion, after: SchemaVersion): string[] {
  const rootOf = ({ schema }: SchemaVersion): Schema => ({
    ...(schema as Schema),
    'x-kubernetes-embedded-resource': true,
  });
  return [...lossesAt('', rootOf(before), rootOf(after))];
}

const anything: Schema = { 'x-kubernetes-preserve-unknown-fields': true };

function* lossesAt(path: string, before: Schema, after: Schema): Generator<string> {
  const [oldTypes, newTypes] = [typesOf(before), typesOf(after)];
  if (oldTypes && newTypes && !oldTypes.every((type) => newTypes.includes(type))) {
    yield `the type ${before.type ?? 'int-or-string'} of ${path}`;
    return;
  }
  if (before === anything && after === anything) return;
  const mayBe = (type: string): boolean => [oldTypes, newTypes].every((types) => types?.includes(type) ?? true);
  if (mayBe('array') && (before.items ?? after.items)) yield* lossesAt(`${path}[]`, itemsOf(before), itemsOf(after));
  if (!mayBe('object')) return;

  const [oldFields, newFields] = [fieldsOf(before), fieldsOf(after)];
  const [oldRest, newRest] = [restOf(before), restOf(after)];
  const pathOf = (name: string): string => (path ? `${path}.${name}` : name);
  for (const name of new Set([...oldFields.keys(), ...newFields.keys()])) {
    const [old, next] = [oldFields.get(name) ?? oldRest, newFields.get(name) ?? newRest];
    if (old && next) yield* lossesAt(pathOf(name), old, next);
    else if (old) yield `the field ${pathOf(name)}`;
  }
  if (oldRest && newRest) yield* lossesAt(pathOf('*'), oldRest, newRest);
  else if (oldRest) yield `the fields ${pathOf('*')}`;
}

/** Undefined for a value of any type. */
function typesOf(schema: Schema): string[] | undefined {
  if (schema['x-kubernetes-int-or-string']) return ['integer', 'string'];
  if (schema.type === 'number') return ['number', 'integer'];
  return schema.type ? [schema.type] : undefined;
}

const preserves = (schema: Schema): boolean => schema['x-kubernetes-preserve-unknown-fields'] === true;

/** A list that keeps unknown fields keeps those of its elements. */
const itemsOf = (schema: Schema): Schema =>
  preserves(schema) ? (schema.items ? { ...schema.items, ...anything } : anything) : (schema.items ?? {});

/** An object's type and metadata are never pruned. */
function fieldsOf(schema: Schema): Map<string, Schema> {
  const kept = schema['x-kubernetes-embedded-resource'] && { apiVersion: {}, kind: {}, metadata: anything };
  return new Map(Object.entries({ ...schema.properties, ...kept }));
}

/** The schema of the fields that are not named, if such fields are kept. */
function restOf(schema: Schema): Schema | undefined {
  const { additionalProperties: rest } = schema;
  if (rest) return rest === true ? {} : rest;
  return preserves(schema) ? anything : undefined;
}

const maxNamed = 10;

export function describeLosses(losses: readonly string[]): string {
  const more = losses.length - maxNamed;
  return new Intl.ListFormat('en').format(more > 1 ? [...losses.slice(0, maxNamed), `${more} more`] : losses);
}

const allowedBy = ({ metadata }: APIResourceSchema): string[] =>
  metadata.annotations?.[allowLossAnnotation]?.match(/[^,\s]+/g) ?? [];

export const allowsLoss = (schema: APIResourceSchema, replaced: string): boolean =>
  allowedBy(schema).includes(replaced);

/**
 * The kubectl command that allows the loss. A tenant controls `replaced` and a provider may paste the command, so names
 * are reduced to the characters of an object name.
 */
export function commandToAllowLoss(schema: APIResourceSchema, replaced: string): string {
  const asName = (text: string): string => text.replace(/[^a-z0-9.-]|^-/g, '_');
  const names = [...allowedBy(schema), replaced].map(asName).join();
  return `kubectl annotate --overwrite apiresourceschema ${asName(schema.metadata.name)} ${allowLossAnnotation}=${names}`;
}
