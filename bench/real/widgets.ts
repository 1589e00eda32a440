/** Work for a Widget controller, set and observed straight at the workspaces. */
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import pLimit from 'p-limit';
import { installDemo } from '../../cli/playground/demo.ts';
import type { DemoWorkspace } from '../../cli/playground/workspaces.ts';
import { Lifetime } from '../../lib/async/clock.ts';
import { Client } from '../client.ts';
import { Direct } from './direct.ts';
import type { Workspaces } from './workspaces.ts';

export interface Widget {
  tenant: DemoWorkspace;
  name: string;
}

interface WatchEvent {
  object: { status?: { painted?: string } };
}

const apiVersion = 'example.wildgate.dev/v1';
const widgetsPath = `/apis/${apiVersion}/namespaces/default/widgets`;
const configMapsPath = '/api/v1/namespaces/default/configmaps';
const atOnce = 10;

/** Binds every tenant to the Widget example's export, with all of its ConfigMaps, and gives it `each` Widgets. */
export async function installWidgets(
  { home, tenants }: Workspaces,
  each: number,
  signal: AbortSignal,
): Promise<Widget[]> {
  await installDemo(home, [], signal);
  const names = Array.from({ length: each }, (_, index) => `widget-${index}`);
  const permissionClaims = [{ resource: 'configmaps', verbs: ['*'], state: 'Accepted', selector: { matchAll: true } }];
  const binding = {
    apiVersion: 'apis.kcp.io/v1alpha2',
    kind: 'APIBinding',
    metadata: { name: 'widgets' },
    spec: { reference: { export: { path: home.path, name: 'widgets' } }, permissionClaims },
  };
  const widgets = names.map((name) => ({
    apiVersion,
    kind: 'Widget',
    metadata: { name, namespace: 'default' },
    spec: { colour: 'red' },
  }));
  await pLimit(atOnce).map(tenants, (tenant) =>
    new Lifetime(signal).run(async (installing) => {
      const admin = new Direct(tenant, installing);
      for (const manifest of [binding, ...widgets]) await admin.apply(manifest);
    }),
  );
  return names.flatMap((name) => tenants.map((tenant) => ({ tenant, name })));
}

/** Changes Widgets' colours, and watches for them in the statuses, until `lifetime` ends. */
export class Customer {
  readonly #lifetime: Lifetime;
  /** By origin, so that no write waits for a connection to be made. */
  readonly #servers = new Map<string, Direct>();
  readonly #colours = new Map<Widget, string>();
  /** Emits each colour that a status shows. No two writes have the same. */
  readonly #painted = new EventEmitter().setMaxListeners(0);

  constructor(lifetime: Lifetime) {
    this.#lifetime = lifetime;
  }

  async watch(tenants: DemoWorkspace[]): Promise<void> {
    await pLimit(atOnce).map(tenants, async (tenant) => {
      const client = new Client(tenant);
      this.#lifetime.defer(() => client.close());
      const input = await client.open(`${widgetsPath}?watch=true&resourceVersion=0`);
      createInterface({ input, signal: this.#lifetime.signal })
        .on('error', (error: unknown) => this.#lifetime.end(error))
        .on('line', (line) => this.#painted.emit((JSON.parse(line) as WatchEvent).object.status?.painted ?? ''));
    });
  }

  /** Resolves once the write is done. `painted` then resolves once the Widget's status shows the new colour. */
  async recolour(widget: Widget): Promise<{ painted: Promise<unknown> }> {
    const colour = randomUUID();
    this.#colours.set(widget, colour);
    const painted = once(this.#painted, colour, { signal: this.#lifetime.signal });
    // Nobody waits for it if the write fails.
    painted.catch(() => {});
    const { server, basePath } = this.#reach(widget.tenant);
    await server.write('PATCH', `${basePath}${widgetsPath}/${widget.name}`, { spec: { colour } });
    return { painted };
  }

  /** Throws unless each Widget's ConfigMap has its last colour. */
  async check(): Promise<void> {
    await pLimit(atOnce).map(this.#colours, async ([{ tenant, name }, colour]) => {
      const { server, basePath } = this.#reach(tenant);
      const { data } = await server.get<{ data: { colour: string } }>(`${basePath}${configMapsPath}/${name}`);
      if (data.colour !== colour)
        throw new Error(`The ConfigMap ${name} in ${tenant.name} is ${data.colour}, not ${colour}.`);
    });
  }

  #reach(tenant: DemoWorkspace): { server: Direct; basePath: string } {
    const { origin } = new URL(tenant.url);
    const server = this.#servers.get(origin) ?? new Direct({ ...tenant, url: origin }, this.#lifetime.signal);
    this.#servers.set(origin, server);
    return { server, basePath: tenant.url.slice(origin.length) };
  }
}
