import type { Test } from 'tap';
import { systemClock } from '../../../../lib/async/clock.ts';
import { LiveValue } from '../../../../lib/async/live.ts';
import type { Condition } from '../../../../lib/kube/kcp-shapes.ts';
import type { HttpRequest } from '../../../../upstream/message.ts';
import { Server } from '../../../../upstream/server.ts';
import type { Upstream } from '../../../../upstream/upstream.ts';
import { type BinderOptions, runBinder } from '../../../../workspaces/fleet/binder/binder.ts';
import { eventually } from '../../../support/eventually.ts';
import type { KubeObject } from '../../../support/objects.ts';
import { allow } from '../../../support/rbac.ts';
import { untilObject, type Workspace } from '../../../support/workspace.ts';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
export const EXTERNAL_URL = 'https://gateway.example:8443';

/** A connection that remembers each request as `METHOD path`. */
class RecordingServer extends Server {
  readonly requests: string[] = [];

  #interruption: { pattern: RegExp; run: () => Promise<void> } | undefined;

  /** Holds back the next request that matches until `interrupt` has run, to stage a race. */
  before(pattern: RegExp, interrupt: () => Promise<unknown>) {
    return new Promise((resolve, reject) => {
      this.#interruption = { pattern, run: () => interrupt().then(resolve, reject) };
    });
  }

  override async send(request: HttpRequest, token: string | undefined, signal: AbortSignal) {
    const line = `${request.method} ${request.path}`;
    this.requests.push(line);
    const interruption = this.#interruption;
    if (interruption?.pattern.test(line)) {
      this.#interruption = undefined;
      await interruption.run();
    }
    return super.send(request, token, signal);
  }
}

const rule = (group: string, resources: string, verbs: string) => ({
  apiGroups: [group],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
});

/** All that the binder needs. Every test runs with no more, so that this list stays true. */
const RULES = [
  rule('apiextensions.k8s.io', 'customresourcedefinitions', 'get list watch create update delete'),
  rule('authorization.k8s.io', 'subjectaccessreviews', 'create'),
  rule('apis.kcp.io', 'apiresourceschemas apiexports', 'list watch'),
  rule('apis.kcp.io', 'apibindings', 'list watch create patch'),
  rule('apis.kcp.io', 'apiexportendpointslices', 'list watch create delete'),
  rule('apis.kcp.io', 'apiexports/status apibindings/status apiexportendpointslices/status', 'update'),
  rule('tenancy.kcp.io', 'workspacetypes', 'list watch'),
  rule('tenancy.kcp.io', 'workspacetypes/status', 'update'),
  rule('core.kcp.io', 'logicalclusters', 'list watch patch'),
  rule('core.kcp.io', 'logicalclusters/status', 'update'),
  rule('coordination.k8s.io', 'leases', 'create'),
  { ...rule('coordination.k8s.io', 'leases', 'get update'), resourceNames: ['wildgate-binder'] },
  { ...rule('', 'serviceaccounts', 'get'), resourceNames: ['default'] },
];

/** The binder's way to a workspace, straight there or through the relay at `url`. */
export async function upstreamOf(workspace: Workspace, url = workspace.client.target.url) {
  const { id, client } = workspace;
  const account = '/api/v1/namespaces/default/serviceaccounts/binder';
  await client.apply(account, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'binder' } });
  await allow(workspace, 'binder', { kind: 'ServiceAccount', namespace: 'default', name: 'binder' }, RULES);
  const token = String((await client.create(`${account}/token`, { spec: {} })).status?.token);
  const server = new RecordingServer({ origin: url, basePath: '', ca: client.target.ca, token }, { timeoutMs: 30_000 });
  return { name: id, server, basePath: '', healthPath: '', clock: systemClock };
}

/** Runs a binder until `stop`, or until the test ends. The first upstream is home. */
export function startBinder(t: Pick<Test, 'teardown'>, upstreams: Upstream[], options: Partial<BinderOptions> = {}) {
  const byId = (list: Upstream[]) => new Map(list.map((upstream) => [upstream.name, upstream]));
  const clusters = new LiveValue(byId(upstreams));
  const lines: string[] = [];
  const write = (fields: object, message: string) => void lines.push(`${message} ${JSON.stringify(fields)}`);
  const stopping = new AbortController();
  const running = runBinder({
    clusters,
    home: upstreams[0]!.name,
    recheckMs: 30_000,
    externalUrl: EXTERNAL_URL,
    clock: systemClock,
    log: { debug: write, info: write, warn: write, error: write },
    signal: stopping.signal,
    ...options,
  });
  const stop = () => {
    stopping.abort();
    return running;
  };
  t.teardown(stop);
  return {
    stop,
    lines,
    setClusters: (list: Upstream[]) => clusters.set(byId(list)),
    untilLogged: (pattern: RegExp) => eventually(() => lines.find((line) => pattern.test(line))),
  };
}

export const conditionOf = (object: KubeObject, type: string) =>
  object.status?.conditions?.find((condition) => condition.type === type) as Condition | undefined;

/** Waits until a condition of the object at `path` has this reason, and gives the object. */
export const untilReason = ({ client }: Workspace, path: string, type: string, reason: string) =>
  untilObject(client, path, (object) => conditionOf(object, type)?.reason === reason);

export const untilTrue = ({ client }: Workspace, path: string, type: string) =>
  untilObject(client, path, (object) => conditionOf(object, type)?.status === 'True');

export const exists = async ({ client }: Workspace, path: string) => (await client.request('GET', path)).status === 200;

export const untilGone = ({ client }: Workspace, path: string) =>
  eventually(async () => (await client.request('GET', path)).status === 404);
