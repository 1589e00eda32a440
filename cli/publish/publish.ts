/** From an operator's objects to those that publish it. A pure function: equal input gives equal output. */
import { SettingsError } from '../../config/settings-error.ts';
import { claimLimitsAnnotation, tenantNamespacesAnnotation } from '../../lib/kube/claim-limits.ts';
import { expectedKindsAnnotation, modeAnnotation, profileAnnotation } from '../../lib/kube/published.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { type Account, accountsOf, isCopied } from './accounts.ts';
import { type Claims, deriveClaims } from './claims.ts';
import { destinationsOf, withNamespaces } from './destinations.ts';
import type { Document } from './documents.ts';
import { controllerOf, whenResource } from './each-controller.ts';
import { asPrivate, type Copies, planCopies, templateOf, withPrivateSecrets } from './each-template.ts';
import { checkCopyWebhooks, checkWebhookUrl, withMemberCa } from './each-webhooks.ts';
import { kindOfCrd, type Manifest, readManifest } from './manifest.ts';
import { placeKinds, type Placing } from './placing.ts';
import { accountRbac, bindRbac, copyRbac, gatewayRbac, manifestRbac, memberRole, podClusterRbac } from './rbac.ts';
import { homeCrd, type Schema, schemaOf } from './schemas.ts';
import { inWords, type Mode, type Note, type PublishSettings, sortedSet } from './settings.ts';
import type { ManifestObject } from './shapes.ts';
import { checkUpgrade } from './upgrade.ts';
import { verdictOn } from './verdict.ts';
import { conversionCarrier, converterOf, markedConfiguration, noteWebhookGaps, servicesOf } from './webhooks.ts';
import { containersWithToken, gatewayCa, wired, type Workload } from './workloads.ts';

export interface Publication {
  /** In an order in which one `kubectl apply` creates them all. */
  home: ManifestObject[];
  /** For the cluster that runs the Pods. Empty when that is home. */
  workloads: ManifestObject[];
  notes: string[];
  verdict: string;
}

export function publish(
  input: readonly Document[],
  settings: PublishSettings,
  previous?: readonly Document[],
): Publication {
  const notes: string[] = [];
  const note: Note = (text) => void notes.push(text);
  const manifest = readManifest(input, settings, note);
  const { mode } = manifest;
  checkFlags(mode, settings);
  const placing = placeKinds(manifest, settings);
  const exportedCrds = manifest.crds.filter((crd) => !placing.staysInHome(kindOfCrd(crd)));
  const homeCrds = manifest.crds.filter((crd) => !exportedCrds.includes(crd)).map((crd) => homeCrd(crd, settings));
  noteKinds(manifest, placing, settings, note);
  const fresh = manifest.crds.map((crd) => schemaOf(crd, settings));
  const schemas = previous ? checkUpgrade(previous, fresh, placing.exported, settings, note) : fresh;
  if (previous) noteChangeOfMode(previous, mode, note);
  else noteUnchecked(homeCrds, settings, note);

  const accounts = accountsOf(manifest, placing, settings, note);
  const clients = accounts.filter(({ isWired }) => isWired);
  const claims = deriveClaims(manifest, accounts, placing, settings, note);
  const copies = planCopies(manifest, note);
  const when = whenResource(placing, claims, settings);
  const webhooks = [
    ...manifest.webhooks.map((each) => markedConfiguration(each, settings, mode)),
    ...conversionCarrier(exportedCrds, settings),
  ].map((each) => (copies ? withMemberCa(each, copies, settings) : each));
  if (copies) checkCopyWebhooks(webhooks, exportedCrds, copies, when, settings, note);
  noteWebhookGaps(
    webhooks,
    [...placing.exported, ...(settings.backend === 'fleet' ? claims.claims : [])],
    settings,
    mode,
    note,
  );

  const webhookNamespaces = sortedSet(servicesOf(webhooks).flatMap(({ namespace }) => namespace ?? []));
  const shared = copies ? withPrivateSecrets(copies, settings, note) : manifest.others;
  const others = destinationsOf({ ...manifest, others: shared }, settings, note);
  const controller = copies && controllerOf(copies.namespace, when, settings, note);
  const withPods = [
    ...others.withPods,
    ...workloadsOf(manifest, clients, copies, settings, note),
    ...(controller?.withPods ?? []),
  ];
  const home = [
    ...homeCrds,
    ...schemas,
    apiExportOf(manifest, accounts, schemas, placing, claims, settings),
    ...bindRbac(settings, note),
    ...gatewayRbac(clients, webhookNamespaces, settings),
    ...(settings.backend === 'fleet' ? [memberRole(claims, placing, settings)] : []),
    ...manifestRbac(manifest, accounts, note),
    ...accounts.flatMap((account) => {
      const rbacOf = manifest.mode === 'each' && !account.isInstaller ? copyRbac : accountRbac;
      return rbacOf(account, manifest, placing, claims, settings);
    }),
    ...(controller?.inHome ?? []),
    ...(settings.homeRunsPods ? withPods : others.home),
    ...others.policies,
    // Last, since they refuse what they match until the operator runs.
    ...webhooks,
  ];
  return {
    home: withNamespaces(home, settings.backend),
    workloads: settings.homeRunsPods
      ? []
      : withNamespaces([...podClusterRbac(webhookNamespaces, settings), ...withPods], 'fleet'),
    notes,
    verdict: verdictOn(manifest, accounts, placing, mode),
  };
}

function checkFlags(mode: Mode, settings: PublishSettings): void {
  const { controllerImage, when, max, shareSecrets } = settings;
  if (mode === 'flat' && [controllerImage, when, max, shareSecrets].some((value) => value !== undefined))
    throw new SettingsError('--controller-image, --when, --max and --share-secrets need --mode each.');
  checkWebhookUrl(mode === 'each', settings);
}

function apiExportOf(
  { operator, mode }: Manifest,
  accounts: readonly Account[],
  schemas: readonly Schema[],
  placing: Placing,
  { claims, limits, expectedKinds }: Claims,
  { name }: PublishSettings,
): ManifestObject {
  const resources = schemas
    .map(({ metadata, spec }) => ({
      group: spec.group,
      name: spec.names.plural,
      schema: metadata.name,
      storage: { crd: {} },
    }))
    .filter(({ group, name: resource }) => !placing.staysInHome({ group, resource }));
  const namespaces = sortedSet(accounts.filter(({ isInstaller }) => !isInstaller).map(({ namespace }) => namespace));
  const annotations = {
    [modeAnnotation]: mode,
    ...(mode === 'each' && namespaces.length > 0 && { [tenantNamespacesAnnotation]: namespaces.join() }),
    ...(Object.keys(limits).length > 0 && { [claimLimitsAnnotation]: JSON.stringify(limits) }),
    ...(mode === 'flat' && operator?.profile && { [profileAnnotation]: operator.profile }),
    ...(expectedKinds.length > 0 && { [expectedKindsAnnotation]: JSON.stringify(expectedKinds) }),
  };
  return {
    apiVersion: 'apis.kcp.io/v1alpha2',
    kind: 'APIExport',
    metadata: { name, annotations },
    spec: { resources, permissionClaims: claims },
  };
}

function noteKinds(
  { crds, mode }: Manifest,
  placing: Placing,
  { backend, homeRunsPods, webhookUrl }: PublishSettings,
  note: Note,
): void {
  const inHome = crds.filter((crd) => placing.staysInHome(kindOfCrd(crd)));
  const namesOf = (some: typeof crds): string => inWords(some.map((crd) => resourceName(kindOfCrd(crd))));
  if (crds.length === 0)
    note(
      'The input has no CRDs, so the export has only claims. If the operator has some, add them with another -f, or with `helm template --include-crds`.',
    );
  if (inHome.length > 0 && mode === 'flat')
    note(`Cluster-scoped kinds stay in home, where tenants' objects can refer to them: ${namesOf(inHome)}.`);
  const unreachable = inHome.filter((crd) => converterOf(crd)?.clientConfig.service && !homeRunsPods && !webhookUrl);
  if (unreachable.length > 0)
    note(
      `Home calls the converter of ${namesOf(unreachable)} itself, but does not run its Service. Pass --webhook-url.`,
    );
  const selectable = crds.filter(
    (crd) => !inHome.includes(crd) && crd.spec.versions.some(({ selectableFields }) => selectableFields),
  );
  if (backend === 'kcp' && selectable.length > 0)
    note(
      `kcp's schemas have no selectableFields, so those of ${namesOf(selectable)} are left out. Lists cannot select by them.`,
    );
}

function noteChangeOfMode(previous: readonly Document[], mode: Mode, note: Note): void {
  const before = previous.find(({ object }) => object.kind === 'APIExport')?.object.metadata.annotations?.[
    modeAnnotation
  ];
  if (before && before !== mode)
    note(
      `Warning: the previous output was for the mode ${before}. Delete its workloads, its template if it has one, and its RoleBindings, or two operators will act on each tenant.`,
    );
}

/** Only a fleet's binder holds back a schema that loses data, and only in tenants. */
function noteUnchecked(homeCrds: readonly ManifestObject[], { backend }: PublishSettings, note: Note): void {
  if (backend === 'fleet' && homeCrds.length === 0) return;
  const kinds =
    backend === 'kcp' ? 'any kind on kcp' : `${inWords(homeCrds.map(({ metadata }) => metadata.name))} in home`;
  note(
    `Nothing holds back a change that drops data of ${kinds}. If this is an upgrade, pass the earlier output with --previous.`,
  );
}

function workloadsOf(
  manifest: Manifest,
  accounts: readonly Account[],
  copies: Copies | undefined,
  settings: PublishSettings,
  note: Note,
): ManifestObject[] {
  const { workloads, others, mode } = manifest;
  const { url, ca } = settings.gateway;
  if (accounts.length > 0 && /^(localhost|127\.[\d.]+|\[::1?\]|0\.0\.0\.0)$/.test(new URL(url).hostname))
    note(`A Pod cannot reach the gateway at ${url}. Unless the operator runs on the gateway's machine, pass --server.`);
  if (accounts.length > 0 && !ca)
    note(
      "No CA of the gateway is known, so the Pods trust only their image's. Pass --state-dir or --tls-ca-file if that is not enough.",
    );
  const mounted = workloads.flatMap(({ pod }) => pod.volumes?.flatMap(({ secret }) => secret?.secretName ?? []) ?? []);
  if (!copies && !settings.homeRunsPods && mounted.length > 0)
    note(
      `The Pods mount ${inWords(mounted)} from their own cluster. If the operator writes such a Secret, it lands in home: copy it over.`,
    );

  const namespaces = ca ? sortedSet([...accounts, ...(copies ? [copies] : [])].map(({ namespace }) => namespace)) : [];
  const print = (workload: Workload): ManifestObject => {
    const isCopy = isCopied(workload, manifest);
    const account = accounts.find(
      ({ namespace, name }) => namespace === workload.namespace && name === workload.account,
    );
    // A Job that shares the copies' account would reach all tenants on /flat.
    const usesApi = account && (mode === 'flat' || isCopy || account.isInstaller);
    return wired(workload, usesApi ? containersWithToken(workload, others) : [], settings, isCopy);
  };
  return [
    ...namespaces.map((namespace) => gatewayCa(namespace, settings)).map((each) => (copies ? asPrivate(each) : each)),
    ...workloads.filter((workload) => !isCopied(workload, manifest)).map(print),
    ...(copies ? [templateOf([...copies.companions, ...copies.workloads.map(print)], copies.namespace, settings)] : []),
  ];
}
