import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Test } from 'tap';
import { startChild } from '../../src/playground/child.ts';
import { reservePort } from '../../src/playground/ports.ts';
import { Client } from './client.ts';
import { eventually } from './eventually.ts';
import { startGateway } from './gateway.ts';
import type { World } from './world.ts';

const main = fileURLToPath(import.meta.url.replace(/test\/support\/[\w-]+(\.\w+)$/, 'src/cli/main$1'));

/** Runs `wildgate serve` as a process, which a test can starve of memory or kill. `kubeconfig` is for `path`. */
export async function startGatewayProcess(
  t: Pick<Test, 'teardown'>,
  world: Pick<World, 'backend' | 'kubeconfig' | 'dir'>,
  { path, nodeFlags = [] }: { path: string; nodeFlags?: string[] },
) {
  const reserved = await reservePort();
  const listen = `127.0.0.1:${reserved.port}`;
  // A replica makes the keys, and a kubeconfig that the process will accept.
  const replica = await startGateway(t, world, { manageFleet: false });
  const kubeconfig = await replica.kubeconfig(path, { server: `https://${listen}` });
  await replica.close();
  const client = Client.fromKubeconfig(kubeconfig);

  const args = ['serve', '--kubeconfig', world.kubeconfig, '--listen', listen, '--state-dir', replica.stateDir];
  const start = () =>
    startChild(process.execPath, [...nodeFlags, main, ...args], {
      title: 'The gateway',
      log: join(world.dir, 'gateway.log'),
    });
  const untilReady = () => eventually(() => client.at('/').get('/readyz'));
  let child = start();
  t.teardown(async () => {
    await Promise.all([child.kill(), client.close()]);
    reserved.release();
  });
  await untilReady();

  /** Kills it without warning, and waits until a new one serves. */
  async function restart(): Promise<void> {
    await child.kill();
    child = start();
    await untilReady();
  }
  return { kubeconfig, client, restart };
}
