// Prometheus makes its targets from the namespaces that it reads, so it needs a copy for each member.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import type { TestGateway } from '../support/gateway.ts';
import { scratchFolder } from '../support/scratch.ts';
import type { World } from '../support/world.ts';
import { testWith } from './program.ts';

/** Every target is dropped, so that none is dialled. */
const CONFIG = `
scrape_configs:
  - job_name: services
    kubernetes_sd_configs:
      - { role: service, kubeconfig_file: KUBECONFIG, selectors: [{ role: service, label: scraped }] }
    relabel_configs: [{ action: drop }]
`;

/** Prometheus reads no variables in its configuration. */
const START =
  'mkdir {workspace} && cd {workspace} && sed "s|KUBECONFIG|$KUBECONFIG|" ../prometheus.yml > prometheus.yml && exec "$0" "$@"';

export function testPrometheus(t: Test, { tenants }: World, gateway: TestGateway): Promise<void> {
  return testWith(t, 'prometheus', "finds each tenant's own targets under wildgate each", async (t, { command }) => {
    const dir = await scratchFolder(t);
    await writeFile(join(dir, 'prometheus.yml'), CONFIG);
    for (const [index, { client }] of tenants.entries()) {
      const [metadata, spec] = [{ name: 'web', labels: { scraped: '' } }, { ports: [{ port: 80 + index }] }];
      await client.create('/api/v1/namespaces/default/services', { metadata, spec });
    }
    const only = tenants.flatMap(({ id }) => ['--workspace', id]);
    const copy = ['sh', '-c', START, ...command, '--web.listen-address=127.0.0.1:{port}'];
    const each = wildgateIn(t, dir).start(['each', '/', '--state-dir', gateway.stateDir, ...only, '--', ...copy]);

    for (const [index, { id }] of tenants.entries()) {
      const addresses = await eventually(async () => {
        const listening = new RegExp(`${id}.*Start listening.* address=(\\S+)`);
        const [, address] = listening.exec(each.output.stdout + each.output.stderr)!;
        const { data } = (await (await fetch(`http://${address}/api/v1/targets`)).json()) as {
          data: { droppedTargets: { discoveredLabels: Record<string, string> }[] };
        };
        return data.droppedTargets.length > 0 && data.droppedTargets.map((each) => each.discoveredLabels.__address__);
      });
      t.strictSame(addresses, [`web.default.svc:${80 + index}`]);
    }
    await each.stop();
  });
}
