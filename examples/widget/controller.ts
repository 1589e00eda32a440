// Keeps each Widget's colour in a ConfigMap that the Widget owns, and reports it in the Widget's status.
// It is written for one ordinary cluster: nothing here knows about workspaces or the gateway.
import * as k8s from '@kubernetes/client-node';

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
const retryMs = 1000;

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);

const widgets = k8s.makeInformer<Widget>(config, `/apis/${apiVersion}/${widgetType.plural}`, () =>
  custom.listCustomObjectForAllNamespaces(widgetType),
);
const configMaps = k8s.makeInformer(
  config,
  '/api/v1/configmaps',
  () => core.listConfigMapForAllNamespaces({ labelSelector }),
  labelSelector,
);

async function reconcile(namespace: string, name: string): Promise<void> {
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
  await core.patchNamespacedConfigMap(
    { name, namespace, body: configMap, fieldManager, force: true },
    k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.ServerSideApply),
  );
  if (status?.painted === colour) return;
  const patch = [{ op: 'add', path: '/status', value: { painted: colour } }];
  await custom.patchNamespacedCustomObjectStatus({ ...widgetType, name, namespace, body: patch });
  console.log(`painted ${namespace}/${name} ${colour}`);
}

/** The last turn that was queued for each object. One object's turns never overlap, and none waits for another's. */
const turns = new Map<string, Promise<void>>();
const waiting = new Set<string>();

function enqueue(object: k8s.KubernetesObject): void {
  const { namespace = '', name = '' } = object.metadata ?? {};
  const key = `${namespace}/${name}`;
  if (waiting.has(key)) return;
  waiting.add(key);
  const turn = Promise.resolve(turns.get(key)).then(async () => {
    waiting.delete(key);
    await reconcile(namespace, name).catch(async (error: unknown) => {
      await reportAndPause(`reconciling ${key}`, error);
      if (widgets.get(name, namespace) ?? configMaps.get(name, namespace)) enqueue(object);
    });
    if (turns.get(key) === turn) turns.delete(key);
  });
  turns.set(key, turn);
}

function ignoreNotFound(error: unknown): undefined {
  if (error instanceof k8s.ApiException && error.code === 404) return undefined;
  throw error;
}

function reportAndPause(doing: string, error: unknown): Promise<void> {
  console.error(
    `${doing} failed, and will be retried: ${String(error instanceof k8s.ApiException ? error.body : error).trim()}`,
  );
  return new Promise((resolve) => setTimeout(resolve, retryMs));
}

// An informer reconnects when its watch ends, and lists again after a 410. Any other error stops it.
for (const informer of [widgets, configMaps] as k8s.Informer<k8s.KubernetesObject>[]) {
  informer.on('change', enqueue);
  informer.on('error', (error) => void reportAndPause('watching', error).then(() => informer.start()));
  void informer.start();
}
