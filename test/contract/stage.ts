/** Runs a scenario against a real kcp, which records it, or against its capture. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Test } from 'tap';
import type { Config } from '../../config/schema.ts';
import type { ClientOptions } from '../../server/client-config.ts';
import type { Gateway } from '../../server/gateway.ts';
import { startRecording, startReplay } from '../../server/recording.ts';
import type { Exchange } from '../../upstream/recording/capture.ts';
import { readCapture } from '../../upstream/recording/har.ts';
import { Client } from '../support/client.ts';
import { scratchFolder } from '../support/scratch.ts';
import { startWorld, type World } from '../support/world.ts';

export interface Stage<Cast> {
  /** The path of the workspace that holds the export or the type. */
  home: string;
  client: (path: string, options?: ClientOptions) => Promise<Client>;
  /**
   * Changes kcp behind the gateway's back. A replay skips it, and gets the events from the capture as soon as the
   * client's last write has come. So the client writes just before, and waits for an event just after.
   */
  meanwhile: (act: (cast: Cast) => Promise<unknown>) => Promise<unknown>;
}

export interface Scenario<Cast = unknown> {
  /** Its capture's name. */
  name: string;
  title: string;
  /** They are on the two shards in turn, so the first and the third share one. */
  tenants: number;
  /** Further settings of the gateway that records. Its capture keeps them for the replay. */
  settings?: Pick<Config, 'shardContext'>;
  /** The largest capture that may be committed, if the usual size is too small. */
  mostBytes?: number;
  /** A request that the gateway sends only at some speeds, and can do without. A replay may refuse it. */
  optionalRequest?: RegExp;
  /** Sets kcp up before the recording starts. */
  prepare(world: World): Promise<Cast>;
  /** What the client does, and must get. */
  play(t: Test, stage: Stage<Cast>): Promise<void>;
  /** What kcp must have said, for the scenario to show anything. */
  inspect?(t: Test, exchanges: Exchange[]): void;
}

/** Lets `play` know the type of what `prepare` gives. */
export const scenario = <Cast>(definition: Scenario<Cast>): Scenario => definition;

export const captureOf = ({ name }: Scenario): string =>
  fileURLToPath(import.meta.resolve(`#package/test/contract/captures/${name}.har`));

const logs = { write: (line: string) => process.env.WILDGATE_TEST_LOGS && process.stderr.write(line) };
const listen = '127.0.0.1:0';

export async function record(t: Test, scenario: Scenario, file: string): Promise<void> {
  const world = await startWorld(t, 'kcp', { tenants: scenario.tenants });
  const cast = await scenario.prepare(world);
  const { kubeconfig, dir } = world;
  const gateway = await startRecording(file, { ...scenario.settings, kubeconfig, listen, stateDir: dir }, { logs });
  await play(t, scenario, { gateway, dir, home: world.home.path }, (act) => act(cast));
}

export async function replay(t: Test, scenario: Scenario, file: string): Promise<void> {
  const { setup, exchanges } = await readCapture(file);
  const home = setup.contexts.home!.server.split('/').at(-1)!;
  const dir = await scratchFolder(t);
  const gateway = await startReplay(file, { listen, stateDir: dir }, { logs });
  const unmatched = () => gateway.report.value.unmatched.filter((text) => !scenario.optionalRequest?.test(text));
  // The gateway takes a refused request for an outage and waits it out. Closing it fails the scenario at once.
  gateway.report.subscribe(() => unmatched().length > 0 && void gateway.close());
  try {
    await play(t, scenario, { gateway, dir, home }, async () => {});
  } finally {
    t.strictSame(
      { ...gateway.report.value, unmatched: unmatched() },
      { unmatched: [], missing: [] },
      'the gateway asks what was recorded (if it is meant to ask otherwise, run `npm run refresh-captures`)',
    );
  }
  scenario.inspect?.(t, exchanges);
}

async function play(
  t: Test,
  scenario: Scenario,
  { gateway, dir, home }: { gateway: Gateway; dir: string; home: string },
  meanwhile: Stage<unknown>['meanwhile'],
): Promise<void> {
  const clients: Client[] = [];
  async function client(path: string, options?: ClientOptions): Promise<Client> {
    const file = join(dir, 'client.kubeconfig');
    await writeFile(file, await gateway.kubeconfig(path, options));
    clients.push(Client.fromKubeconfig(file));
    return clients.at(-1)!;
  }
  try {
    await scenario.play(t, { home, client, meanwhile });
  } finally {
    await Promise.all(clients.map((each) => each.close()));
    await gateway.close();
  }
}
