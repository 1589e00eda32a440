// Keeps each Widget's colour in a ConfigMap that the Widget owns, and reports it in the Widget's status.
// It is written for one ordinary cluster: nothing here knows about workspaces or the gateway.
import * as k8s from '@kubernetes/client-node';
import { asApply, config, ignoreNotFound, inform, workQueue } from '../control-loop.ts';

interface Widget {
  metadata: { name: string; namespace: string; uid: string };
  spec: { colour: string };
  status?: { painted?: string };
}

const widgetType = { group: 'example.wildgate.dev', version: 'v1', plural: 'widgets' };
const apiVersion = `${widgetType.group}/${widgetType.version}`;
const fieldManager = 'widget-controller';
const managedBy = 'app.kubernetes.io/managed-by';
const labelSelector = `${managedBy}=${fieldManager}`;

const core = config.makeApiClient(k8s.CoreV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);

const enqueue = workQueue(
  reconcile,
  ({ name, namespace }): unknown => widgets.get(name, namespace) ?? configMaps.get(name, namespace),
);
const widgets = inform<Widget>(
  { path: `/apis/${apiVersion}/${widgetType.plural}` },
  () => custom.listCustomObjectForAllNamespaces(widgetType),
  ({ metadata }) => enqueue(metadata),
);
const configMaps = inform<Pick<Widget, 'metadata'>>(
  { path: '/api/v1/configmaps', labelSelector },
  () => core.listConfigMapForAllNamespaces({ labelSelector }),
  ({ metadata }) => enqueue(metadata),
);

async function reconcile({ namespace, name }: { namespace: string; name: string }): Promise<void> {
  // Read from the server: a cache that is still filling would make a live Widget look deleted.
  const widget = (await custom.getNamespacedCustomObject({ ...widgetType, namespace, name }).catch(ignoreNotFound)) as
    | Widget
    | undefined;
  if (widget) return paint(widget);
  // The owner reference does this too, but only where a garbage collector runs.
  if (configMaps.get(name, namespace)) await core.deleteNamespacedConfigMap({ namespace, name }).catch(ignoreNotFound);
}

async function paint({ metadata: { name, namespace, uid }, spec: { colour }, status }: Widget): Promise<void> {
  const ownerReferences = [{ apiVersion, kind: 'Widget', name, uid, controller: true }];
  const metadata = { name, namespace, labels: { [managedBy]: fieldManager }, ownerReferences };
  const configMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { colour } };
  await core.patchNamespacedConfigMap({ name, namespace, body: configMap, fieldManager, force: true }, asApply);
  if (status?.painted === colour) return;
  const patch = [{ op: 'add', path: '/status', value: { painted: colour } }];
  await custom.patchNamespacedCustomObjectStatus({ ...widgetType, name, namespace, body: patch });
  console.log(`painted ${namespace}/${name} ${colour}`);
}
