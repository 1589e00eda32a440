// Keeps each Widget's colour in a ConfigMap that the Widget owns, and reports it in the Widget's status.
import * as k8s from '@kubernetes/client-node';

interface Widget {
  metadata: { name: string; namespace: string; uid: string };
  spec: { colour: string };
}

const widgets = { group: 'example.wildgate.dev', version: 'v1', plural: 'widgets' };
const apiVersion = `${widgets.group}/${widgets.version}`;

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);

async function paint({ metadata: { name, namespace, uid }, spec }: Widget): Promise<void> {
  const ownerReferences = [{ apiVersion, kind: 'Widget', name, uid, controller: true }];
  const body = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace, ownerReferences }, data: spec };
  await core.patchNamespacedConfigMap(
    { name, namespace, body, fieldManager: 'painter', force: true },
    k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.ServerSideApply),
  );
  const status = [{ op: 'add', path: '/status', value: spec }];
  await custom.patchNamespacedCustomObjectStatus({ ...widgets, name, namespace, body: status });
}

async function strip({ metadata: { name, namespace } }: Widget): Promise<void> {
  await core.deleteNamespacedConfigMap({ name, namespace });
}

let queue: Promise<void> = Promise.resolve();

function inTurn(handle: (widget: Widget) => Promise<void>): (widget: Widget) => void {
  return (widget) => {
    queue = queue.then(() => handle(widget)).catch(console.error);
  };
}

const informer = k8s.makeInformer<Widget>(config, `/apis/${apiVersion}/${widgets.plural}`, () =>
  custom.listCustomObjectForAllNamespaces(widgets),
);
informer.on('add', inTurn(paint));
informer.on('update', inTurn(paint));
informer.on('delete', inTurn(strip));
informer.on('error', console.error);
await informer.start();
