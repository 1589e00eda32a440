// Finds the Space that provisioned a request's namespace.
import { labels, type Space, type SpaceRequest, spaceType } from './api.ts';
import { read } from './client.ts';
import { flatName } from './names.ts';
import { readNamespace } from './namespaces.ts';

export interface Parent {
  name: string;
  terminating: boolean;
}

export async function parentOf({ metadata: { namespace } }: SpaceRequest): Promise<Parent | undefined> {
  const { metadata } = (await readNamespace(namespace)) ?? {};
  const name = metadata?.labels?.[labels.space];
  if (!name || name.includes('--')) return undefined;
  // A namespace outlasts its Space, for as long as its content takes to go.
  if (metadata?.deletionTimestamp) return { name, terminating: true };

  // A tenant can label its namespaces as it likes. The label says where to look, and the Space decides.
  const space = await read<Space>(spaceType, { name });
  if (!space?.status?.namespaces?.some((own) => flatName(space, own.member, own.name) === namespace)) return undefined;
  return { name, terminating: space.metadata.deletionTimestamp !== undefined };
}
