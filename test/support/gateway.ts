import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import type { Config } from '../../config/schema.ts';
import type { ClientOptions } from '../../server/client-config.ts';
import { createGateway, type GatewayOptions } from '../../server/gateway.ts';
import { Client } from './client.ts';
import type { World } from './world.ts';

export type TestGateway = Awaited<ReturnType<typeof startGateway>>;

/**
 * Runs a gateway in this process, in front of a world, until the test ends. On a fleet it runs the binder too.
 * The gateways of one world share their keys, like replicas. Set WILDGATE_TEST_LOGS to see their logs.
 */
export async function startGateway(
  t: Pick<Test, 'teardown'>,
  world: Pick<World, 'backend' | 'kubeconfig' | 'dir'>,
  config: Partial<Config> = {},
  options: GatewayOptions = {},
) {
  const logs: Record<string, unknown>[] = [];
  const write = (line: string) => {
    logs.push(JSON.parse(line));
    if (process.env.WILDGATE_TEST_LOGS) process.stderr.write(line);
  };
  const stateDir = config.stateDir ?? join(world.dir, 'state');
  const gateway = await createGateway(
    {
      kubeconfig: world.kubeconfig,
      listen: '127.0.0.1:0',
      stateDir,
      manageFleet: world.backend === 'fleet',
      ...config,
    },
    { logs: { write }, ...options },
  );
  t.teardown(() => gateway.close());

  /** Writes a kubeconfig for a virtual workspace and view, and gives its path. */
  async function kubeconfig(path: string, options?: ClientOptions): Promise<string> {
    const file = join(world.dir, `${randomUUID()}.kubeconfig`);
    await writeFile(file, await gateway.kubeconfig(path, options), { mode: 0o600 });
    return file;
  }

  async function client(path: string, options?: ClientOptions): Promise<Client> {
    const client = Client.fromKubeconfig(await kubeconfig(path, options));
    t.teardown(() => client.close());
    return client;
  }

  return {
    url: gateway.url,
    stateDir,
    logs,
    issue: gateway.kubeconfig.bind(gateway),
    kubeconfig,
    client,
    close: () => gateway.close(),
  };
}
