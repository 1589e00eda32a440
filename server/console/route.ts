/** `/metrics` and `/console`: the pages that are about the gateway itself. */
import type { IncomingMessage } from 'node:http';
import { Lifetime } from '../../lib/async/clock.ts';
import { forbidden } from '../../lib/kube/errors.ts';
import { type Caller, isOperator } from '../../lib/kube/identity.ts';
import type { Response } from '../../routes/response.ts';
import { parseUrl } from '../../workspaces/virtual/address.ts';
import { type Gauges, type MemberCounts, renderSum } from '../metrics.ts';
import { scoped, type Services } from '../services.ts';
import type { RequestTrail } from '../stages/audit.ts';
import { page, pageHeaders } from './page.ts';
import { type Overview, plotSection, streamSection, workspaceSection } from './sections.ts';
import { consolePath, presentToken } from './sign-in.ts';

const metricsPath = '/metrics';

export const isOwnPage = ({ method, path }: RequestTrail): boolean =>
  method === 'GET' && (path === metricsPath || path === consolePath);

export async function serveOwnPage(
  parts: Services,
  { request, signal }: { request: IncomingMessage; signal: AbortSignal },
  response: Response,
  trail: RequestTrail,
): Promise<void> {
  const cookie = trail.path === consolePath ? presentToken(request) : undefined;
  trail.caller = await parts.authenticator.authenticate(request, signal);
  // The redirect takes the token out of the address bar.
  if (cookie)
    return response.send(
      303,
      { location: consolePath, 'set-cookie': cookie, 'cache-control': 'no-store' },
      Buffer.alloc(0),
    );
  await (trail.path === consolePath ? serveConsole : serveMetrics)(parts, trail.caller, response, signal);
}

/** A token's own virtual workspace or else the root, and then the others in use that are open to the caller. */
async function overviewsFor(parts: Services, given: Caller, signal: AbortSignal): Promise<Overview[]> {
  const { registry, membersApi } = parts;
  const { caller, endpoint } = await scoped(parts, given, parseUrl('GET', '/api'), signal);
  const others = isOperator(caller) || caller.scope.path === undefined ? await registry.inUse(caller, signal) : [];
  const virtualWorkspaces = [await registry.authorize(endpoint, caller, 'list', signal), ...others];
  return Promise.all(
    virtualWorkspaces.map(async (virtualWorkspace) => ({
      virtualWorkspace,
      members: (await membersApi.follow(virtualWorkspace, signal)).value,
    })),
  );
}

async function serveMetrics(parts: Services, caller: Caller, response: Response, signal: AbortSignal): Promise<void> {
  if (!isOperator(caller) && !(await parts.registry.mayGet(metricsPath, caller, signal))) {
    throw forbidden(
      `metrics need a token for / with no other confinement, or the right to get ${metricsPath} in the kubeconfig's current context`,
    );
  }
  const { metrics, stopping } = parts;
  const { workerGroup } = metrics;
  const { contentType, text } = workerGroup
    ? await renderSum(await new Lifetime(signal).endWith(stopping).run((waiting) => workerGroup.gather(waiting)))
    : await metrics.render(await gaugesOf(parts, signal));
  response.send(200, { 'content-type': contentType }, Buffer.from(text));
}

const scraper: Caller = {
  user: { name: 'wildgate:metrics', groups: [] },
  rights: { of: 'gateway' },
  scope: { path: '/' },
};

export async function gaugesOf(parts: Services, signal: AbortSignal): Promise<Gauges> {
  const virtualWorkspaces = (await overviewsFor(parts, scraper, signal)).map(({ virtualWorkspace, members }) => {
    const ready: MemberCounts['ready'] = { Unknown: virtualWorkspace.unsynced().length };
    for (const { status } of members) {
      const readiness = status.conditions[0].status;
      ready[readiness] = (ready[readiness] ?? 0) + 1;
    }
    return { endpoint: virtualWorkspace.endpoint, ready };
  });
  return { streams: parts.openStreams.list(), virtualWorkspaces };
}

/** An operator sees everybody's requests and watches. Anyone else sees their own. */
async function serveConsole(parts: Services, caller: Caller, response: Response, signal: AbortSignal): Promise<void> {
  const only = isOperator(caller) ? undefined : caller;
  const overviews = await overviewsFor(parts, caller, signal);
  const streams = parts.openStreams.list(only && overviews[0]?.virtualWorkspace.caller);
  const sections = [
    plotSection(parts.activity.history(only, parts.clock.now())),
    overviews.map((overview) => workspaceSection(overview, streams)),
    streamSection(streams),
  ];
  response.send(200, pageHeaders, Buffer.from(page(caller.user.name, sections).markup));
}
