import t from 'tap';
import { kindNamed } from '../../../cli/each/resource-name.ts';
import { type Kind, kindKey } from '../../../lib/kube/kinds.ts';

function kindOf(group: string, version: string, kind: string, more: Partial<Kind> = {}): Kind {
  const singular = kind.toLowerCase();
  const verbs = ['list', 'watch'];
  return {
    group,
    version,
    kind,
    singular,
    resource: `${singular}s`,
    namespaced: true,
    verbs,
    subresources: [],
    ...more,
  };
}

const kinds = [
  kindOf('', 'v1', 'Event', { shortNames: ['ev'] }),
  kindOf('', 'v1', 'Binding', { verbs: ['create'] }),
  kindOf('apps', 'v1', 'Deployment', { shortNames: ['deploy', 'job'] }),
  kindOf('events.k8s.io', 'v1', 'Event'),
  kindOf('batch', 'v2', 'Job'),
  kindOf('batch', 'v1', 'Job'),
];

for (const [given, expected] of Object.entries({
  events: 'v1/events',
  ev: 'v1/events',
  'events.events.k8s.io': 'events.k8s.io/v1/events',
  Deployment: 'apps/v1/deployments',
  'deploy.app': 'apps/v1/deployments',
  job: 'batch/v2/jobs',
  'jobs.v1.batch': 'batch/v1/jobs',
}))
  t.equal(kindKey(kindNamed(kinds, given)), expected, given);

for (const [given, why] of Object.entries({
  bindings: 'bindings cannot be listed and watched in this virtual workspace.',
  'jobs.apps.example': 'this virtual workspace serves no such resource. Did you mean jobs.batch?',
  certificates: 'this virtual workspace serves no such resource. Install its CRD, export it or claim it first.',
}))
  t.throws(() => kindNamed(kinds, given), new Error(`--when ${given}: ${why}`), given);
