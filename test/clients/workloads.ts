// The smallest valid workloads. No kubelet runs them, so their images need not exist.

export const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

export function deployment(name: string, replicas: number): object {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: podSpec(name) };
  const spec = { replicas, selector: { matchLabels: labels }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec };
}

export function job(name: string): object {
  const template = { metadata: { labels: { app: name } }, spec: { ...podSpec(name), restartPolicy: 'Never' } };
  return { metadata: { name }, spec: { template } };
}

export function podOnNode(name: string, nodeName: string): object {
  return { metadata: { name }, spec: { ...podSpec(name), nodeName } };
}

function podSpec(image: string): object {
  return { containers: [{ name: 'main', image }] };
}
