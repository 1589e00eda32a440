// Reconciles a SpaceRequest: keeps its one Space in home, and reports back from it.
import { isDeepStrictEqual } from 'node:util';
import {
  apiVersion,
  finalizer,
  labels,
  type Readiness,
  type RequestKey,
  requestType,
  type Space,
  type SpaceRequest,
  spaceType,
  type Tier,
  tierType,
} from './api.ts';
import { custom, listComplete, read, setFinalizer, update } from './client.ts';
import { realName, requestDigest, spaceNames, workspaceOf } from './names.ts';
import { type Parent, parentOf } from './parent.ts';
import { deleteSecrets, deliverSecrets } from './secrets.ts';
import { provisioning, readyCondition, setStatus, terminating, unknownTier, withFailureStatus } from './status.ts';

export async function reconcileRequest(key: RequestKey): Promise<void> {
  // Read from the server: a cache also lacks the requests of a member that is down.
  const request = await read<SpaceRequest>(requestType, key);
  const spaces = await listComplete<Space>(spaceType, `${labels.request}=${requestDigest(key)}`);
  const space = spaces.find(({ spec }) => spec.request.uid === request?.metadata.uid);
  // These belong to earlier requests of this name, whose finalizer somebody took off.
  for (const orphan of spaces) if (orphan !== space) await deleteSpace(orphan);
  if (!request) return deleteSecrets(key);

  const step = request.metadata.deletionTimestamp ? finalize : fulfil;
  await withFailureStatus(requestType, request, () => step(request, space));
}

async function fulfil(found: SpaceRequest, existing?: Space): Promise<unknown> {
  const request = await setFinalizer(requestType, found, true);
  const parent = await parentOf(request);
  if (parent?.terminating) {
    const message = `This namespace is being deleted by its Space, ${parent.name}.`;
    return setStatus(requestType, request, { reason: 'ParentTerminating', message });
  }

  // A typo in the tier's name deletes nothing: an existing Space stays as it is.
  const problem = await tierProblem(request);
  const space = problem ? existing : await (existing ? updateSpace(existing, request) : createSpace(request, parent));
  const readiness = space ? readinessOf(space) : provisioning;
  const access = space && readiness.reason === 'Ready' ? await deliverSecrets(request, space) : undefined;
  return setStatus(requestType, request, problem ?? readiness, access);
}

/** Deletes the Space, whose removal queues the request again. Then deletes the Secrets and removes the finalizer. */
async function finalize(request: SpaceRequest, space?: Space): Promise<unknown> {
  if (space) {
    await deleteSpace(space);
    return setStatus(requestType, request, space.metadata.deletionTimestamp ? readinessOf(space) : terminating);
  }
  await deleteSecrets(request.metadata);
  return setFinalizer(requestType, request, false);
}

async function tierProblem(request: SpaceRequest): Promise<Readiness | undefined> {
  const { tierName } = requestedSpec(request);
  if (!tierName.trim()) return { reason: 'TierNotSet', message: 'Set spec.tierName to the name of a Tier in home.' };
  // A list, so that a tenant's text never becomes part of a URL.
  const tiers = await listComplete<Tier>(tierType);
  return tiers.some(({ metadata }) => metadata.name === tierName) ? undefined : unknownTier(tierName);
}

/** A condition that is older than the Space's spec, or than its deletion, says nothing about either. */
function readinessOf(space: Space): Readiness {
  const condition = readyCondition(space);
  if (space.metadata.deletionTimestamp) return condition?.reason === 'TerminatingFailed' ? condition : terminating;
  return condition && condition.observedGeneration === space.metadata.generation ? condition : provisioning;
}

const requestedSpec = ({ spec }: SpaceRequest): Pick<Space['spec'], 'tierName' | 'targetClusterRoles'> => ({
  tierName: spec?.tierName ?? '',
  targetClusterRoles: spec?.targetClusterRoles ?? [],
});

/** A create and never an apply, so that a request cannot take over a Space by matching its name. */
async function createSpace(request: SpaceRequest, parent?: Parent): Promise<Space> {
  const [usual, fallback] = spaceNames(request, parent?.name);
  const metadata = {
    name: (await read(spaceType, { name: usual })) ? fallback : usual,
    labels: { [labels.request]: requestDigest(request.metadata) },
    finalizers: [finalizer],
  };
  const { namespace, name, uid } = request.metadata;
  const requestRef = { workspace: workspaceOf(request), namespace: realName(namespace), name, uid };
  const spec = { request: requestRef, parent: parent?.name, ...requestedSpec(request) };
  const body = { apiVersion, kind: 'Space', metadata, spec };
  return (await custom.createClusterCustomObject({ ...spaceType, body })) as Space;
}

async function updateSpace(space: Space, request: SpaceRequest): Promise<Space> {
  const spec = { ...space.spec, ...requestedSpec(request) };
  return isDeepStrictEqual(spec, space.spec) ? space : update(spaceType, space, { spec });
}

async function deleteSpace({ metadata: { name, uid, deletionTimestamp } }: Space): Promise<void> {
  if (deletionTimestamp) return;
  await custom.deleteClusterCustomObject({ ...spaceType, name, body: { preconditions: { uid } } });
}
