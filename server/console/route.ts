import type { FastifyRequest } from 'fastify';
import { isOperator } from '../../auth/caller.ts';
import { overviewsFor } from '../overview.ts';
import { withFullScope } from '../stages/scope.ts';
import { page, pageHeaders } from './page.ts';
import { plotSection, streamSection, workspaceSection } from './sections.ts';
import { consolePath, signInCookie } from './sign-in.ts';

/** An operator sees everybody's requests and watches. Anyone else sees their own. */
export async function showConsole({ context, server: { services } }: FastifyRequest): Promise<void> {
  const { caller, response, signal } = context;
  const cookie = signInCookie(context);
  // The redirect takes the token out of the address bar.
  if (cookie) return response.send(303, { location: consolePath, 'set-cookie': cookie, 'cache-control': 'no-store' });

  const only = isOperator(caller) ? undefined : withFullScope(caller, services.settings);
  const overviews = await overviewsFor(services, caller, signal);
  const streams = services.openStreams.list(only);
  const sections = [
    plotSection(services.activity.history(only, services.clock.now())),
    overviews.map((overview) => workspaceSection(overview, streams)),
    streamSection(streams),
  ];
  response.send(200, pageHeaders, Buffer.from(page(caller.user.name, sections).markup));
}
