import type { Client } from '../../support/client.ts';

export const MEMBERS = '/apis/wildgate.dev/v1alpha1/members';

/** One part of each Member, by id. */
export async function membersOf(client: Client, part: 'reason' | 'message' | 'labels' = 'reason') {
  const { items } = await client.get(MEMBERS);
  return Object.fromEntries(
    items.map(({ metadata, status }) => [
      metadata.name,
      part === 'labels' ? metadata.labels : status.conditions[0][part],
    ]),
  );
}
