import type { Test } from 'tap';
import { reservePort } from '../../cli/playground/ports.ts';
import { Client } from './client.ts';
import { wildgateIn } from './command.ts';
import { startGateway } from './gateway.ts';
import type { World } from './world.ts';

/** Runs `wildgate serve` as a process, which a test can starve of memory or kill. `kubeconfig` is for `path`. */
export async function startGatewayProcess(
  t: Pick<Test, 'teardown'>,
  world: Pick<World, 'backend' | 'kubeconfig' | 'dir'>,
  { path, nodeOptions }: { path: string; nodeOptions?: string },
) {
  const reserved = await reservePort();
  t.teardown(() => reserved.release());
  const listen = `127.0.0.1:${reserved.port}`;
  // A replica makes the keys, and a kubeconfig that the process will accept.
  const replica = await startGateway(t, world, { manageFleet: false });
  const kubeconfig = await replica.kubeconfig(path, { server: `https://${listen}` });
  await replica.close();
  const client = Client.fromKubeconfig(kubeconfig);
  t.teardown(() => client.close());

  const start = () =>
    wildgateIn(t, world.dir).serve('', {
      WILDGATE_KUBECONFIG: world.kubeconfig,
      WILDGATE_LISTEN: listen,
      WILDGATE_STATE_DIR: replica.stateDir,
      NODE_OPTIONS: nodeOptions,
    });
  let running = await start();

  /** Kills it without warning, and waits until a new one listens. */
  async function restart(): Promise<void> {
    await running.stop('SIGKILL');
    running = await start();
  }
  return { kubeconfig, client, restart };
}
