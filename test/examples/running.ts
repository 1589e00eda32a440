import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Test } from 'tap';
import { parseAllDocuments } from 'yaml';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import type { TestGateway } from '../support/gateway.ts';
import type { Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';

const readExample = (path: string) => readFile(fileURLToPath(import.meta.resolve(`#package/examples/${path}`)), 'utf8');

/** Runs `wildgate example` until the test ends, on the kubeconfig that the command in its folder's README prints. */
export async function runExample(t: Test, world: World, gateway: TestGateway, name: string, folder = name) {
  const readme = await readExample(`${folder}/README.md`);
  const [, line] = new RegExp(`^wildgate (kubeconfig .*) > ${name}\\.kubeconfig$`, 'm').exec(readme)!;
  const wildgate = wildgateIn(t, world.dir);
  const KUBECONFIG = join(world.dir, `${name}.kubeconfig`);
  const printed = await wildgate.output(line.replace('/home', `/${world.home.path}`), {
    WILDGATE_STATE_DIR: gateway.stateDir,
  });
  await writeFile(KUBECONFIG, printed);

  const start = () => wildgate.start(`example ${name}`, { KUBECONFIG });
  let running = start();
  t.teardown(() => t.passing() || console.error(`The output of ${name}:\n${running.output.stderr}`));
  return {
    errors: () => running.output.stderr,
    stop: () => running.stop(),
    start: () => void (running = start()),
  };
}

/** Applies a file of examples/ to a workspace, waiting for kinds that are still being installed. */
export async function applyExample({ client }: Workspace, file: string, edit = (text: string) => text): Promise<void> {
  for (const document of parseAllDocuments(edit(await readExample(file)))) {
    const manifest = document.toJS();
    const { apiVersion, kind, metadata } = manifest;
    const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    const within = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
    await eventually(() => client.apply(`${root}${within}/${kind.toLowerCase()}s/${metadata.name}`, manifest));
  }
}

export const statusOf = async ({ client }: Pick<Workspace, 'client'>, path: string): Promise<number> =>
  (await client.request('GET', path)).status;

export const untilGone = (workspace: Workspace, path: string) =>
  eventually(async () => (await statusOf(workspace, path)) === 404);
