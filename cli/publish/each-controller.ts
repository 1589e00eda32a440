/** The controller that keeps the copies: its Deployment, its account and its rights. */
import { SettingsError } from '../../config/settings-error.ts';
import { podUser } from '../../lib/kube/published.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { gatewayFolder } from '../each-controller/command.ts';
import { copiedKinds, templateName } from '../each-controller/template.ts';
import { rbacGroup } from './accounts.ts';
import type { Claims } from './claims.ts';
import { groupBy } from './permissions.ts';
import type { Placing } from './placing.ts';
import { boundRole, exportContent, nameFor, rule, workspaceAccess } from './rbac.ts';
import { inWords, type Note, type PublishSettings } from './settings.ts';
import type { ManifestObject } from './shapes.ts';
import { exportPath, tokenVolume } from './workloads.ts';

/** As in deploy/. No image is published. */
const defaultImage = 'wildgate';

/** The resource that `--when` names. The controller must be able to watch it in tenants. */
export function whenResource(
  { exported }: Placing,
  { claims }: Claims,
  { when }: PublishSettings,
): GroupResource | undefined {
  if (when === undefined) return undefined;
  const watchable = [...exported, ...claims.filter(({ verbs }) => verbs.includes('list') && verbs.includes('watch'))];
  const exact = watchable.filter((each) => resourceName(each) === when);
  const [found, another] = exact.length > 0 ? exact : watchable.filter(({ resource }) => resource === when);
  if (found && !another) return found;
  throw new SettingsError(
    `--when ${when} does not name one resource that is exported, or claimed with list and watch. The export has ${inWords(exported.map(resourceName)) || 'no kinds'}.`,
  );
}

/** `inHome` lets it follow the members. `withPods` is for the cluster that runs the copies. */
export function controllerOf(
  namespace: string,
  when: GroupResource | undefined,
  settings: PublishSettings,
  note: Note,
): { inHome: ManifestObject[]; withPods: ManifestObject[] } {
  if (!settings.controllerImage)
    note(`The copies' controller runs the image "${defaultImage}". Name the gateway's with --controller-image.`);
  const metadata = { name: `wildgate-${settings.name}-copies`, namespace };
  const account = { kind: 'ServiceAccount', ...metadata };
  const user = { kind: 'User', apiGroup: rbacGroup, name: podUser(namespace, metadata.name) };
  const role = nameFor(settings, 'copies');
  const rules = [
    rule('', ['configmaps'], ['list', 'watch'], [templateName(settings.name)]),
    // All kinds that a template can hold, so that it can remove what an upgrade drops.
    ...groupBy(copiedKinds, ({ group }) => group).map((same) =>
      rule(
        same[0].group,
        same.map(({ resource }) => resource),
        ['create', 'delete', 'list', 'patch', 'watch'],
      ),
    ),
  ];
  // Discovery, by which it confirms that a member has left, is a `get`.
  const following = exportContent(settings, ['get', 'list', 'watch']);
  return {
    inHome: boundRole(
      role,
      undefined,
      [following, ...workspaceAccess(settings)],
      [settings.homeRunsPods ? account : user],
    ),
    withPods: [
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
      ...boundRole(role, namespace, rules, [account]),
      deploymentOf(metadata, when, settings),
    ],
  };
}

function deploymentOf(
  metadata: ManifestObject['metadata'],
  when: GroupResource | undefined,
  settings: PublishSettings,
): ManifestObject {
  const labels = { 'wildgate.dev/controller-of': settings.name };
  const volume = tokenVolume(exportPath(settings), settings);
  const container = {
    name: 'controller',
    image: settings.controllerImage ?? defaultImage,
    args: [
      'each-controller',
      exportPath(settings),
      `--server=${settings.gateway.url}`,
      ...(when ? [`--when=${resourceName(when)}`] : []),
      ...(settings.max ? [`--max=${settings.max}`] : []),
    ],
    resources: { requests: { cpu: '10m', memory: '128Mi' }, limits: { memory: '512Mi' } },
    securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: volume.name, mountPath: gatewayFolder, readOnly: true }],
  };
  const pod = {
    serviceAccountName: metadata.name,
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [container],
    volumes: [volume],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { ...metadata, labels },
    spec: {
      replicas: 1,
      // It elects no leader, and two with different flags would undo each other's work.
      strategy: { type: 'Recreate' },
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: pod },
    },
  };
}
