/** Compiles the config's `flat` settings and profiles into the lookup tables that translation uses. */
import { SettingsError } from '../../config/settings-error.ts';
import type { GroupResource } from '../../lib/kube/resource.ts';
import { memoize, memoizeByText } from '../../lib/memo.ts';
import { isBuiltIn } from './built-in-kinds.ts';
import type { DeclaredReference, FlatConfig, Placement } from './config.ts';
import { profiles } from './profiles.ts';

export interface Reference extends Omit<DeclaredReference, 'to'> {
  to?: GroupResource;
}

/** The declared references at one field and under it. Lists add no level. */
export interface ReferenceTree {
  /** The references declared at this field. The first whose condition holds applies. */
  here: Reference[];
  fields: Map<string, ReferenceTree>;
}

/** The maps are keyed by resource name, such as `deployments.apps`. */
export interface FlatRules {
  placement: ReadonlyMap<string, Placement>;
  references: ReadonlyMap<string, ReferenceTree>;
  serviceNames: boolean;
  namespaceLabels: ReadonlySet<string>;
  namespaceAnnotations: ReadonlySet<string>;
  /** The settings that they were compiled from. */
  config: FlatConfig;
}

const annotationPath = 'metadata.annotations.';

/** The config's own settings win over its profiles. Throws a `SettingsError` for what cannot be honoured. */
export function compileRules(config: FlatConfig): FlatRules {
  const placement = new Map<string, Placement>();
  const references = new Map<string, ReferenceTree>();
  const layers = [config, ...(config.profiles ?? []).map(profileNamed)];
  for (const layer of layers) {
    for (const [resource, where] of Object.entries(layer.placement ?? {})) {
      if (!placement.has(resource)) placement.set(resource, where);
    }
    for (const [resource, declared] of Object.entries(layer.references ?? {})) {
      for (const reference of declared) {
        const tree = fieldsOf(resource, reference).reduce(
          (parent, field) => branch(parent.fields, field),
          branch(references, resource),
        );
        tree.here.push({ ...reference, to: reference.to ? parseResourceName(reference.to) : undefined });
      }
    }
  }
  return {
    placement,
    references,
    serviceNames: layers.some(({ serviceNames }) => serviceNames),
    namespaceLabels: new Set(layers.flatMap(({ namespaceLabels = [] }) => namespaceLabels)),
    namespaceAnnotations: new Set(layers.flatMap(({ namespaceAnnotations = [] }) => namespaceAnnotations)),
    config,
  };
}

/** The rules with one more profile, below the config's own. A name that this release does not know adds nothing. */
export const withProfile = (rules: FlatRules, name: string | undefined): FlatRules =>
  name !== undefined && profiles.has(name) ? extended(rules)(name) : rules;

const extended = memoize(({ config }: FlatRules) =>
  memoizeByText((name) => compileRules({ ...config, profiles: [...(config.profiles ?? []), name] })),
);

/** The declared references at exactly this field. */
export const referencesAt = (tree: ReferenceTree | undefined, path: readonly string[]): ReferenceTree | undefined =>
  path.reduce((parent, field) => parent?.fields.get(field), tree);

function profileNamed(name: string): FlatConfig {
  const profile = profiles.get(name);
  if (profile) return profile;
  throw new SettingsError(
    `flat.profiles: there is no profile "${name}". Choose from: ${[...profiles.keys()].join(', ')}.`,
  );
}

function fieldsOf(resource: string, { path, when }: DeclaredReference): string[] {
  const refuse = (why: string): SettingsError => new SettingsError(`flat.references: ${path} of ${resource} ${why}.`);
  if (path.startsWith(annotationPath)) {
    if (when) throw refuse('is an annotation, which cannot have a condition');
    return ['metadata', 'annotations', path.slice(annotationPath.length)];
  }
  const fields = path.replaceAll('[]', '').split('.');
  if (fields.includes('')) throw refuse('is not a path such as spec.targets[].namespace');
  if (fields[0] === 'metadata') throw refuse('is in metadata, where only annotations can be declared');
  if (isBuiltIn(parseResourceName(resource))) {
    throw refuse('is in a built-in kind. Those also arrive as protobuf, so only their annotations can be declared');
  }
  return fields;
}

function branch(trees: Map<string, ReferenceTree>, key: string): ReferenceTree {
  const tree = trees.get(key) ?? { here: [], fields: new Map<string, ReferenceTree>() };
  trees.set(key, tree);
  return tree;
}

function parseResourceName(name: string): GroupResource {
  const [resource = '', ...group] = name.split('.');
  return { resource, group: group.join('.') };
}
