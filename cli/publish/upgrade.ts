/** Compares a release with the output for the one before it, and refuses a change that would lose stored data. */
import { SettingsError } from '../../config/settings-error.ts';
import { shapes } from '../../lib/kube/kcp-shapes.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { allowLossAnnotation, describeLosses, lossesOf, storageOfSchema } from '../../lib/kube/schema-loss.ts';
import type { Document } from './documents.ts';
import type { Schema } from './schemas.ts';
import type { Note, PublishSettings } from './settings.ts';
import { checked } from './shapes.ts';

const nameOf = ({ spec }: Pick<Schema, 'spec'>): string => `${spec.names.plural}.${spec.group}`;

/** Returns the schemas. With `allowLoss`, those that lose data say so, and a fleet's binder then installs them. */
export function checkUpgrade(
  previous: readonly Document[],
  schemas: readonly Schema[],
  exported: readonly GroupResource[],
  settings: PublishSettings,
  note: Note,
): Schema[] {
  const apiExport = previous.find(
    ({ object }) => object.kind === 'APIExport' && object.metadata.name === settings.name,
  );
  if (!apiExport)
    throw new SettingsError(
      `--previous has no APIExport ${settings.name}. Pass the earlier output, and not the file that this run's output is redirected to: the shell empties that first.`,
    );
  const wasExported = checked(shapes.apiExport, apiExport).spec?.resources?.map(({ schema }) => schema) ?? [];

  const problems: string[] = [];
  const replaced = new Map<Schema, string>();
  for (const document of previous.filter(({ object }) => object.kind === 'APIResourceSchema')) {
    checked(shapes.apiResourceSchema, document);
    const old = document.object as Schema;
    const name = nameOf(old);
    const next = schemas.find((schema) => nameOf(schema) === name);
    if (wasExported.includes(old.metadata.name) && !exported.some((kind) => resourceName(kind) === name))
      problems.push(`${name} would no longer be exported.`);
    if (!next) continue;
    if (next.spec.scope !== old.spec.scope || next.spec.names.kind !== old.spec.names.kind)
      throw new SettingsError(
        `${name} changes its scope or its kind, which no API server allows. Publish it under another group or name.`,
      );
    const losses = lossesOf(storageOfSchema(old), next.spec);
    // Only a cluster knows whether objects remain in a version that an earlier release stored.
    const dropped = old.spec.versions.filter(
      ({ name: version, storage }) => !storage && !next.spec.versions.some((kept) => kept.name === version),
    );
    losses.push(...dropped.map((version) => `the version ${version.name}, in which older objects may still be stored`));
    if (losses.length > 0) problems.push(`${name} would drop ${describeLosses(losses)}.`);
    // An unchanged schema keeps what it was allowed: some tenants may not have followed yet.
    const kept = next.metadata.name === old.metadata.name ? old.metadata.annotations?.[allowLossAnnotation] : undefined;
    const allowed = kept ?? (losses.length > 0 ? old.metadata.name : undefined);
    if (allowed) replaced.set(next, allowed);
  }

  const list = problems.map((problem) => `\n    ${problem}`).join('');
  if (list && !settings.allowLoss)
    throw new SettingsError(
      `This release would lose data of the previous one:${list}\nPublish a release that keeps them, or migrate the objects and pass --allow-loss.`,
    );
  if (list) note(`Allowed by --allow-loss:${list}`);
  return schemas.map((schema) => {
    const old = replaced.get(schema);
    const annotations = old
      ? { ...schema.metadata.annotations, [allowLossAnnotation]: old }
      : schema.metadata.annotations;
    return { ...schema, metadata: { ...schema.metadata, annotations } };
  });
}
