import type { Readiness } from '../../upstream/health.ts';
import type { Client } from './client.ts';

/** A member's `Ready` condition, from the Members API. */
export async function readyOf(client: Client, member: string): Promise<Readiness> {
  const { status } = await client.get(`/apis/wildgate.dev/v1alpha1/members/${member}`);
  return (status as { conditions: [Readiness] }).conditions[0];
}

/** The log lines that say that an upstream fails or is back. */
export const transitionsIn = (logs: Record<string, unknown>[]): unknown[][] =>
  logs
    .filter(({ msg }) => String(msg).startsWith('an upstream is'))
    .map(({ msg, upstream, reason }) => [msg, upstream, reason]);
