/** Follows the export or the type that defines a virtual workspace. Both backends keep them in home, in the same shapes. */
import { combine, derive, type Live } from '../lib/async/live.ts';
import { noSuchVirtualWorkspace } from '../lib/kube/errors.ts';
import { apiExports, apiResourceSchemas, workspaceTypes } from '../lib/kube/kcp.ts';
import {
  type APIExport,
  type APIResourceSchema,
  type KubeObject,
  shapes,
  type WorkspaceType,
} from '../lib/kube/kcp-shapes.ts';
import { modeAnnotation, profileAnnotation } from '../lib/kube/published.ts';
import { withV1alpha2Spec } from '../lib/kube/v1alpha1.ts';
import type { Log } from '../lib/log.ts';
import { hasSyncedOrFailed, inform, type InformerState } from '../upstream/informer.ts';
import { asUnavailable } from '../upstream/upstream.ts';
import { exportBaseline } from './grants/export.ts';
import { type Baseline, emptyMembership, type Membership, type Workspace } from './membership.ts';

/** The object or, while it is missing or unread, the membership to serve instead. */
export type HomeObject<T> = { object: T; fallback?: undefined } | { fallback: Membership };

/** The membership to serve while one of these informers has never listed. */
export function whileUnread(home: Workspace, ...informed: InformerState<unknown>[]): Membership | undefined {
  if (!informed.every(hasSyncedOrFailed)) return { ...emptyMembership, loading: true };
  const failed = informed.find(({ objects }) => !objects);
  return failed && { ...emptyMembership, refusal: asUnavailable(home.upstream, failed.failure) };
}

function homeObjectOf<T extends KubeObject>(
  home: Workspace,
  what: string,
  informed: InformerState<T>,
  ...others: InformerState<unknown>[]
): HomeObject<T> {
  const unread = whileUnread(home, informed, ...others);
  const object = informed.objects?.[0];
  if (object && !unread) return { object };
  const why = `workspace ${home.path ?? home.id} has no ${what}. Create it; on a fleet, the gateway needs --manage-fleet for that`;
  return { fallback: unread ?? { ...emptyMembership, refusal: noSuchVirtualWorkspace(why) } };
}

export function followExport(
  home: Workspace,
  name: string,
  log: Log,
  signal: AbortSignal,
): Live<HomeObject<{ apiExport: APIExport; baseline: Baseline }>> {
  const exports = inform<APIExport>(home.upstream, apiExports, { name, shape: shapes.apiExport, log, signal });
  const schemas = inform<APIResourceSchema>(home.upstream, apiResourceSchemas, {
    shape: shapes.apiResourceSchema,
    log,
    signal,
  });
  return combine([exports, schemas], () => {
    const found = homeObjectOf(home, `APIExport "${name}"`, exports.value, schemas.value);
    if (found.fallback) return found;
    const apiExport = withV1alpha2Spec(found.object);
    return {
      object: {
        apiExport,
        baseline: {
          ...exportBaseline(apiExport, schemas.value.objects ?? []),
          flatProfile: apiExport.metadata.annotations?.[profileAnnotation],
          mode: apiExport.metadata.annotations?.[modeAnnotation],
        },
      },
    };
  });
}

export function followType(
  home: Workspace,
  name: string,
  log: Log,
  signal: AbortSignal,
): Live<HomeObject<WorkspaceType>> {
  const types = inform<WorkspaceType>(home.upstream, workspaceTypes, {
    name,
    shape: shapes.workspaceType,
    log,
    signal,
  });
  return derive(types, (informed) => homeObjectOf(home, `WorkspaceType "${name}"`, informed));
}
