/**
 * Describes what the flat view does with each field of a custom kind. It runs the real translation on a sample value,
 * so the description cannot drift from the behaviour.
 */
import { JsonNode } from '../../lib/codec/json.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { inHome, type TranslationContext, verbatim } from '../../views/flat/codecs.ts';
import { declaredCodec } from '../../views/flat/custom-references.ts';
import { type Step, translateAt } from '../../views/flat/object.ts';
import { placementOf } from '../../views/flat/placement.ts';
import { type Reference, referencesAt } from '../../views/flat/rules.ts';
import type { FlatScope } from '../../views/flat/scope.ts';
import type { FlatResource } from './report.ts';
import type { Schema } from './schema.ts';

interface Field {
  steps: Step[];
  schema: Schema;
  /** The names of all fields in the object that holds this one. */
  siblingFields: string[];
}

const maxDepth = 50;
const sample = 'sample';
const meanings = {
  namespace: 'a namespace',
  name: 'a cluster-scoped name',
  'namespace/name': 'namespace/name',
  'name.namespace': 'name.namespace',
};

/** `schemas` holds the schema of every version of the kind, from any number of members. */
export function describeResource(kind: Kind, schemas: readonly Schema[], scope: FlatScope): FlatResource {
  const resource = resourceName(kind);
  const described: FlatResource = {
    resource,
    servedFrom: placementOf(kind, scope),
    translated: [],
    undeclared: [],
    freeForm: [],
  };
  if (described.servedFrom === 'home') return described;

  const tree = scope.rules.references.get(resource);
  for (const [annotation, { here }] of referencesAt(tree, ['metadata', 'annotations'])?.fields ?? []) {
    described.translated.push({ path: `metadata.annotations.${annotation}`, as: describe(here, scope) });
  }
  const fields = new Map(
    schemas.flatMap((schema) => [...fieldsOf(schema, [])]).map((field) => [format(field.steps), field]),
  );
  for (const [path, field] of fields) {
    const declared =
      referencesAt(
        tree,
        field.steps.filter((step) => step !== 0),
      )?.here ?? [];
    const isText = field.schema.type === 'string';
    const looksLike = guessReferenceType(field);
    if (field.schema['x-kubernetes-preserve-unknown-fields']) described.freeForm.push(path || '.');
    if (isText && declared.length > 0) {
      if (declared.some(({ resolve }) => resolve !== 'ignore'))
        described.translated.push({ path, as: describe(declared, scope) });
    } else if (isText && getsPrefix(field, kind, scope))
      described.translated.push({ path, as: 'a namespace, going by its name' });
    else if (looksLike && declared.length === 0) described.undeclared.push({ path, looksLike });
  }
  return described;
}

function* fieldsOf(schema: Schema, steps: Step[], siblingFields: string[] = []): Generator<Field> {
  if (steps.length > maxDepth || (steps.length === 1 && steps[0] === 'metadata')) return;
  yield { steps, schema, siblingFields };
  if (schema.items) yield* fieldsOf(schema.items, [...steps, 0], siblingFields);
  const properties = schema.properties ?? {};
  for (const [name, property] of Object.entries(properties))
    yield* fieldsOf(property, [...steps, name], Object.keys(properties));
  if (typeof schema.additionalProperties === 'object') yield* fieldsOf(schema.additionalProperties, [...steps, '*']);
}

/** Formats a field's path in the syntax of `flat.references`. */
const format = (steps: readonly Step[]): string =>
  steps
    .map((step) => (step === 0 ? '[]' : `.${step}`))
    .join('')
    .slice(1);

const readFromMember = (scope: FlatScope): TranslationContext => ({
  direction: 'read',
  workspace: `not-${scope.home}`,
  scope,
});

const getsPrefix = ({ steps }: Field, kind: Kind, scope: FlatScope): boolean =>
  translateAt(steps, JsonNode.of(sample), { kind }, readFromMember(scope)).text() !== sample;

function describe(references: readonly Reference[], scope: FlatScope): string {
  const described = references.map((reference) => {
    const { type, when } = reference;
    const codec = declaredCodec({ ...reference, type: 'name' }, readFromMember(scope));
    const what =
      codec === verbatim ? 'left alone' : `declared as ${meanings[type]}${codec === inHome ? ' in home' : ''}`;
    return when ? `${what}, when ${when.field} is ${when.equals}` : what;
  });
  return described.join('; ');
}

/**
 * Guesses from its name what an untranslated field refers to. A name beside a namespace, or in a plain reference such
 * as `secretRef`, is a namespaced object's and needs no translation.
 */
function guessReferenceType({ steps, schema, siblingFields }: Field): string | undefined {
  const [name = '', parent = ''] = steps.filter((step) => step !== 0).reverse();
  if (schema.type === 'object' && /namespaceSelector$/i.test(name))
    return 'a selector across namespaces, which would span tenants';
  if (schema.type !== 'string') return undefined;
  if (/namespace(s|Names?|Ref)?$|^ns$/i.test(name) || (name === 'name' && /namespace(s|Refs?)?$/i.test(parent)))
    return 'a namespace';
  if (/namespacedName$/i.test(name)) return 'namespace/name';
  if (/ClassName$|^(node|volume|clusterRole|clusterIssuer)Name$/.test(name)) return 'a cluster-scoped name';
  if (name !== 'name' || !/Ref(erence)?s?$/.test(parent) || siblingFields.includes('namespace')) return undefined;
  if (/^cluster[A-Z]|[cC]lassRef/.test(parent)) return 'a cluster-scoped name';
  return siblingFields.includes('kind') ? 'a cluster-scoped name, for some values of kind' : undefined;
}
