/** Work for the example controller, set and observed straight at a workspace. */
import { createInterface } from 'node:readline';
import type { NamedServerAccess } from '../../cli/playground/kubeconfig.ts';
import type { Lifetime } from '../../lib/async/clock.ts';
import { Client } from '../client.ts';
import { Direct } from './direct.ts';

interface Widget {
  metadata: { resourceVersion: string };
  status?: { painted?: string };
}

const widgets = '/apis/example.wildgate.dev/v1/namespaces/default/widgets';
const configMap = '/api/v1/namespaces/default/configmaps/demo';

export interface Job {
  /** Resolves as soon as the Widget's status has the colour. */
  painted(): Promise<void>;
  /** Throws unless the Widget's ConfigMap has it too. */
  check(): Promise<void>;
}

/** Gives a workspace's Widget a new colour, and watches it until `lifetime` ends. */
export async function recolour(workspace: NamedServerAccess, colour: string, lifetime: Lifetime): Promise<Job> {
  const direct = new Direct(workspace, lifetime.signal);
  const { metadata } = await direct.write<Widget>('PATCH', `${widgets}/demo`, { spec: { colour } });
  const client = new Client(workspace);
  lifetime.defer(() => client.close());
  const input = await client.open(`${widgets}?watch=true&resourceVersion=${metadata.resourceVersion}`);
  return {
    async painted() {
      for await (const line of createInterface({ input, signal: lifetime.signal }))
        if ((JSON.parse(line) as { object: Widget }).object.status?.painted === colour) return;
      lifetime.signal.throwIfAborted();
      throw new Error(`The watch on ${workspace.name} ended before its Widget was painted.`);
    },
    async check() {
      const { data } = await direct.get<{ data: { colour: string } }>(configMap);
      if (data.colour !== colour)
        throw new Error(`The ConfigMap in ${workspace.name} is ${data.colour}, not ${colour}.`);
    },
  };
}
