/** Checks the APIExportEndpointSlices that tell the gateway, and kcp's own clients, which shards serve an export. */
import { endpointSlices } from '../../lib/kube/kcp.ts';
import type { APIExportEndpointSlice } from '../../lib/kube/kcp-shapes.ts';
import { apiVersionOf } from '../../lib/kube/resource.ts';
import { hasCode, type StatusError } from '../../lib/kube/status.ts';
import { isSliceOf, type NamedObject, sliceProblem, urlsOf } from '../../workspaces/endpoint-slices.ts';
import type { DoctorClient } from './client.ts';
import { displayName } from './run.ts';
import { shellQuote } from './wording.ts';

type Slice = APIExportEndpointSlice & { spec: { partition?: string } };

const code = 'export-slice-unusable';
const refused = 'So the gateway cannot tell its shards, and answers every request for it with 503.';

/** Whether a virtual workspace is refused with `noUsableSlice`. */
export const lacksSlice = ({ message }: StatusError): boolean => message.includes('no usable endpoint slice');

/** `isServed` is false if the gateway has found no shards by any means. */
export async function checkSlices(home: DoctorClient, exported: NamedObject, isServed: boolean): Promise<void> {
  const { name } = exported;
  const all = await slicesIn(home, name);
  const own = all.filter((slice) => isSliceOf(exported, exported.workspace, slice));
  const broken = own.filter(sliceProblem);
  for (const slice of broken) {
    home.report({
      code,
      object: `APIExportEndpointSlice ${slice.metadata.name}`,
      cause: `It ${sliceProblem(slice)}. ${isServed ? 'So a token that chooses it gets 503, and clients that read it find no shards.' : refused}`,
      fix: slice.spec.partition
        ? `Create the Partition ${slice.spec.partition} there, or delete the slice and make it again without one.`
        : 'Delete it, and make it again with the path and the name of the export.',
    });
  }

  const namesake = own.find(({ metadata }) => metadata.name === name);
  if (namesake?.spec.partition && !sliceProblem(namesake)) {
    home.note(
      `APIExportEndpointSlice ${name} has the Partition ${namesake.spec.partition}, so the gateway serves only the ` +
        `bindings on that Partition's shards. ${urlsOf(namesake).length} of those shards have any.`,
    );
  }
  if (broken.length > 0 || (isServed && own.length > 0)) return;
  if (isServed) {
    return home.note(
      `APIExport ${name} has no APIExportEndpointSlice in its workspace, so the gateway finds its shards from kcp's ` +
        'Shards. A gateway that may not list those answers 503.',
    );
  }
  const slice = {
    apiVersion: apiVersionOf(endpointSlices),
    kind: 'APIExportEndpointSlice',
    metadata: { name: all.some(({ metadata }) => metadata.name === name) ? `${name}-all` : name },
    spec: { export: { path: displayName(exported.workspace), name } },
  };
  home.report({
    code,
    object: `APIExport ${name}`,
    cause: `Its workspace has no APIExportEndpointSlice for it that the kubeconfig's user may list, and that user may not list kcp's Shards. ${refused}`,
    fix: 'Choose a slice in another workspace with `wildgate kubeconfig --endpoint-slice`, or create one. Run there:',
    snippet: `echo ${shellQuote(JSON.stringify(slice))} | kubectl create -f -`,
  });
}

/** All slices in home, or only the one of the export's name for a user whose role names it. */
const slicesIn = (home: DoctorClient, name: string): Promise<Slice[]> =>
  home
    .list<Slice>(endpointSlices)
    .catch((error: unknown) =>
      hasCode(error, 403)
        ? home.list<Slice>(endpointSlices, { fieldSelector: `metadata.name=${name}` })
        : Promise.reject(error),
    );
