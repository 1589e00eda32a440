/** Reads CRDs and their OpenAPI schemas, and builds minimal objects from them. */
import { crds } from '../../lib/kube/kcp.ts';
import type { Crd } from '../../lib/kube/kcp-shapes.ts';
import type { GroupResource } from '../../lib/kube/resource.ts';
import type { DoctorClient } from './client.ts';

export interface Schema {
  type?: string;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  required?: string[];
  default?: unknown;
  enum?: unknown[];
  minimum?: number;
  minItems?: number;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
}

export const listCrds = async (client: DoctorClient): Promise<Crd[]> =>
  (await client.check('CRDs', () => client.list<Crd>(crds))) ?? [];

export const crdOf = (all: readonly Crd[], { group, resource }: GroupResource): Crd | undefined =>
  all.find(({ spec }) => spec.group === group && spec.names.plural === resource);

export const schemaOf = (crd: Crd | undefined, version: string): Schema | undefined =>
  crd?.spec.versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema as Schema | undefined;

/** The smallest value with every field that a schema requires. Patterns and validation rules may still reject it. */
export function minimalValue(schema: Schema = {}): unknown {
  if (schema.default !== undefined || schema.enum) return schema.default ?? schema.enum?.[0];
  switch (schema.type) {
    case 'string':
      return 'doctor';
    case 'integer':
    case 'number':
      return schema.minimum ?? 1;
    case 'boolean':
      return false;
    case 'array':
      return schema.minItems ? [minimalValue(schema.items)] : [];
    default:
      return Object.fromEntries(
        (schema.required ?? []).map((field) => [field, minimalValue(schema.properties?.[field])]),
      );
  }
}
