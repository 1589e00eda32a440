/** Applies the Widget example's manifests to the playground's workspaces. */
import { readFile } from 'node:fs/promises';
import { parseAllDocuments } from 'yaml';
import { AdminClient, type Manifest } from './admin-client.ts';
import type { NamedServerAccess } from './kubeconfig.ts';
import type { DemoWorkspace } from './workspaces.ts';

interface Binding extends Manifest {
  spec: { reference: { export: { path: string } } };
}

interface Widget extends Manifest {
  spec: { colour: string };
  status?: { painted?: string };
}

interface WebhookConfiguration extends Manifest {
  webhooks: { clientConfig: { url: string; caBundle?: string } }[];
}

const COLOURS = ['red', 'blue', 'yellow', 'purple'];

export const exportEndpoint = (home: DemoWorkspace): string => `/services/apiexport/${home.path}/widgets`;

/** Exports Widgets from home, and gives each tenant a binding and a Widget of the same name in a colour of its own. */
export async function installDemo(home: DemoWorkspace, tenants: DemoWorkspace[], signal: AbortSignal): Promise<void> {
  const provider = new AdminClient(home, signal);
  for (const manifest of await read('export')) await provider.apply(manifest);
  await Promise.all(
    tenants.map(async (tenant, index) => {
      const admin = new AdminClient(tenant, signal);
      for (const binding of await read<Binding>('binding')) {
        binding.spec.reference.export.path = home.path;
        await admin.apply(binding);
      }
      for (const widget of await read<Widget>('widget')) {
        widget.spec.colour = COLOURS[index % COLOURS.length] ?? widget.spec.colour;
        await admin.apply(widget);
      }
    }),
  );
}

/** Registers the Widget webhook in home, and gives what `tenant` is then told when it asks for a mauve Widget. */
export async function installWebhook(
  home: DemoWorkspace,
  tenant: DemoWorkspace,
  { url, ca }: { url: string; ca: string },
  signal: AbortSignal,
): Promise<string> {
  for (const configuration of await read<WebhookConfiguration>('webhook')) {
    for (const webhook of configuration.webhooks) webhook.clientConfig = { url, caBundle: btoa(ca) };
    await new AdminClient(home, signal).apply(configuration);
  }
  const [widget] = (await read<Widget>('widget')) as [Widget];
  widget.spec.colour = 'mauve';
  return new AdminClient(tenant, signal).untilDenied(widget);
}

/** Waits until a view of the export shows that the controller has served `count` Widgets. */
export function untilPainted(view: NamedServerAccess, count: number, signal: AbortSignal): Promise<void> {
  return new AdminClient(view, signal).until<{ items: Widget[] }>(
    '/apis/example.wildgate.dev/v1/widgets',
    ({ items }) => items.filter(({ spec, status }) => status?.painted === spec.colour).length >= count,
  );
}

async function read<T extends Manifest>(name: string): Promise<T[]> {
  const text = await readFile(new URL(import.meta.resolve(`#package/examples/widget/manifests/${name}.yaml`)), 'utf8');
  return parseAllDocuments(text).map((document) => document.toJS() as T);
}
