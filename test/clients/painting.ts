// Every test controller is a painter: it copies a Widget's colour into its status, and most keep a ConfigMap of it too.
import type { Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { collectionOf, type Kind, widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';

export const gadgets: Kind = { group: widgets.group, kind: 'Gadget', scope: 'Cluster' };

export const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
export const WIDGETS = collectionOf(widgets, 'default');
const EVENTS = '/api/v1/namespaces/default/events';

/** A Widget in `default`, as its tenant sees it without the gateway. It is removed when the test ends. */
export class Widget {
  readonly tenant: Workspace;
  readonly name: string;
  readonly uid: string;
  readonly path: string;
  /** The path of the ConfigMap that a painter keeps for it. */
  readonly coatPath: string;
  colour: string;

  private constructor(tenant: Workspace, { metadata }: KubeObject, colour: string) {
    this.tenant = tenant;
    this.name = metadata.name;
    this.uid = metadata.uid;
    this.path = `${WIDGETS}/${metadata.name}`;
    this.coatPath = `${CONFIG_MAPS}/${metadata.name}`;
    this.colour = colour;
  }

  static async create(t: Test, tenant: Workspace, name: string, colour: string): Promise<Widget> {
    const manifest = { apiVersion: `${widgets.group}/v1`, kind: 'Widget', metadata: { name }, spec: { colour } };
    const widget = new Widget(tenant, await tenant.client.create(WIDGETS, manifest), colour);
    t.teardown(() => widget.#discard());
    return widget;
  }

  /** Widgets of one name and different colours, in two tenants. */
  static twins(t: Test, [alpha, beta]: Workspace[], name: string): Promise<[Widget, Widget]> {
    return Promise.all([Widget.create(t, alpha!, name, 'red'), Widget.create(t, beta!, name, 'blue')]);
  }

  read(): Promise<KubeObject> {
    return this.tenant.client.get(this.path);
  }

  async recolour(colour: string): Promise<void> {
    this.colour = colour;
    await this.tenant.client.patch(this.path, { spec: { colour } });
  }

  untilPainted(): Promise<KubeObject> {
    return untilObject(this.tenant.client, this.path, ({ status }) => status?.colour === this.colour);
  }

  untilCoated(): Promise<KubeObject> {
    return eventually(() => this.tenant.client.get(this.coatPath));
  }

  /** The Event about this very Widget with that reason. Both Event APIs show the same stored objects. */
  untilEvent(reason: string): Promise<KubeObject> {
    const query = `fieldSelector=involvedObject.uid=${this.uid},reason=${reason}`;
    return eventually(async () => (await this.tenant.client.get(`${EVENTS}?${query}`)).items[0]);
  }

  /** Waits for its finalizers too. */
  async delete(): Promise<void> {
    await this.tenant.client.delete(this.path);
    await untilGone(this.tenant, this.path);
  }

  async #discard(): Promise<void> {
    const { client } = this.tenant;
    const headers = { 'content-type': 'application/merge-patch+json' };
    await client.request('DELETE', this.path);
    await client.request('PATCH', this.path, { headers, body: { metadata: { finalizers: null } } });
    await client.request('DELETE', this.coatPath);
  }
}

export async function exists({ client }: Workspace, path: string): Promise<boolean> {
  return (await client.request('GET', path)).status !== 404;
}

export async function untilGone(workspace: Workspace, path: string): Promise<void> {
  await eventually(async () => !(await exists(workspace, path)));
}

/** Waits until a Widget is painted, and checks the ConfigMap that it then owns. */
export async function assertCoated(t: Test, widget: Widget): Promise<void> {
  await widget.untilPainted();
  const { name, uid, colour } = widget;
  t.has(
    await widget.untilCoated(),
    { metadata: { ownerReferences: [{ kind: 'Widget', name, uid, controller: true }] }, data: { colour } },
    `the ${colour} Widget has its own colour in its status, and in a ConfigMap that it owns`,
  );
}
