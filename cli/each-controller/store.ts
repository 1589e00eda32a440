/** Reads and writes the copies' objects in the one namespace that holds them. */
import { combine, type Live } from '../../lib/async/live.ts';
import { memberLabel } from '../../lib/kube/copy-names.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { exportLabel } from '../../lib/kube/published.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { isWorkspaceName } from '../../lib/kube/url.ts';
import type { Log } from '../../lib/log.ts';
import { writeJson } from '../../upstream/calls.ts';
import { informAs } from '../../upstream/informer.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { contentHash } from '../publish/print.ts';
import type { ManifestObject } from '../publish/shapes.ts';
import { workspaceAnnotation } from './render.ts';
import { type CopiedKind, copiedKinds } from './template.ts';

/** What is kept of a stored object, so that a thousand copies take little memory. */
export interface Stored extends KubeObject {
  kindOfCopy: CopiedKind;
  member: string | undefined;
  /** Changes when anything does that the controller writes. */
  fingerprint: string;
  clusterIP: string | undefined;
  /** Set for a StatefulSet whose volumes are deleted with it. */
  ownsVolumes: boolean;
}

interface Spec {
  clusterIP?: string;
  persistentVolumeClaimRetentionPolicy?: { whenDeleted?: string };
}

export const keyOf = ({ kind }: CopiedKind, name: string): string => `${kind}/${name}`;

const fieldManager = 'wildgate-each';
const applyType = 'application/apply-patch+yaml';

function summarize(kindOfCopy: CopiedKind, { metadata, spec }: KubeObject & { spec?: Spec }): Stored {
  const { name, uid, resourceVersion, deletionTimestamp, labels, annotations, ownerReferences } = metadata;
  // It will be part of a URL at the gateway.
  const member = [annotations?.[workspaceAnnotation] ?? ''].find(isWorkspaceName);
  return {
    metadata: { name, uid, resourceVersion, deletionTimestamp },
    kindOfCopy,
    member,
    fingerprint: contentHash([uid, labels, member, ownerReferences, spec]),
    clusterIP: spec?.clusterIP === 'None' ? undefined : spec?.clusterIP,
    ownsVolumes: spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete',
  };
}

export class CopyStore {
  readonly namespace: string;
  readonly #cluster: Upstream;
  readonly #signal: AbortSignal;

  constructor(cluster: Upstream, namespace: string, signal: AbortSignal) {
    this.namespace = namespace;
    this.#cluster = cluster;
    this.#signal = signal;
  }

  /** The objects of all of an export's copies, for each kind. Undefined until every kind has been listed. */
  follow(exportName: string, log: Log): Live<(readonly Stored[])[] | undefined> {
    const options = { labelSelector: `${exportLabel}=${exportName},${memberLabel}`, log, signal: this.#signal };
    const informers = copiedKinds.map((kind) =>
      informAs<Stored, readonly Stored[]>(this.#cluster, this.#location(kind), options, {
        trim: (object) => summarize(kind, object),
        collect: (store) => store.all(),
      }),
    );
    return combine(informers, () => {
      const lists = informers.map(({ value }) => value.objects);
      return lists.every((list) => list !== undefined) ? lists : undefined;
    });
  }

  /** Server-side apply. An object whose new form is valid, but changes a field that is immutable, is replaced. */
  async apply(kind: CopiedKind, object: ManifestObject, current: Stored | undefined): Promise<Stored> {
    const path = this.#path(kind, object.metadata.name, { fieldManager, force: 'true' });
    const write = { method: 'PATCH', path, body: object, contentType: applyType } as const;
    try {
      return summarize(kind, await writeJson(this.#cluster, write, this.#signal));
    } catch (error) {
      if (!current || !hasCode(error, 422) || !(await this.#isValid(kind, object))) throw error;
      if (current.ownsVolumes)
        throw new Error(
          `StatefulSet ${object.metadata.name} must be replaced for this change, which would delete its volumes. First apply a template that only sets persistentVolumeClaimRetentionPolicy.whenDeleted to Retain.`,
          { cause: error },
        );
      await this.delete(current);
      return this.apply(kind, object, undefined);
    }
  }

  async delete({ kindOfCopy, metadata: { name, uid } }: Stored): Promise<void> {
    const body = { propagationPolicy: 'Background', preconditions: { uid } };
    await writeJson(this.#cluster, { method: 'DELETE', path: this.#path(kindOfCopy, name), body }, this.#signal).catch(
      (error: unknown) => (hasCode(error, 404, 409) ? undefined : Promise.reject(error)),
    );
  }

  /** An API server validates and admits a new object before it finds that the name is taken. */
  #isValid(kind: CopiedKind, body: ManifestObject): Promise<boolean> {
    const path = this.#path(kind, undefined, { dryRun: 'All' });
    return writeJson(this.#cluster, { method: 'POST', path, body }, this.#signal).then(
      () => true,
      (error: unknown) => hasCode(error, 409),
    );
  }

  #location({ group, version, resource }: CopiedKind) {
    return { group, version, resource, namespace: this.namespace };
  }

  #path(kind: CopiedKind, name: string | undefined, query: Record<string, string> = {}): string {
    return pathOf({ ...this.#location(kind), name }, new URLSearchParams(query));
  }
}
