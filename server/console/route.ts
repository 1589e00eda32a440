/** The console's routes. They are logged, but count in no figure. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { mediaTypes } from '../../lib/kube/body.ts';
import { StatusError } from '../../lib/kube/status.ts';
import { handleError } from '../error-handler.ts';
import { auditPage } from '../stages/audit.ts';
import { identifyCaller } from '../stages/authenticate.ts';
import { diagnose } from './data/diagnosis.ts';
import { consolePath, dataPath, doctorPath } from './data/shapes.ts';
import { updateFor } from './data/update.ts';
import { Visit } from './data/visit.ts';
import { appPage, privateHeaders, refusalPage } from './page.ts';
import { presentToken, queryOf, signIn } from './sign-in.ts';

export function consoleRoutes(app: FastifyInstance): void {
  const signedIn = { onRequest: [presentToken, identifyCaller], onSend: auditPage, exposeHeadRoute: false };
  for (const path of [consolePath, `${consolePath}/`])
    app.get(path, { ...signedIn, errorHandler: (...failure) => void showRefusal(...failure) }, showPage);
  app.get(dataPath, signedIn, (request) => sendJson(request, updateFor));
  app.get(doctorPath, signedIn, (request) => sendJson(request, diagnose));
  // A browser asks for this by itself, and without credentials.
  app.get('/favicon.ico', ({ context }) => context.response.send(204, {}));
}

async function showPage({ context }: FastifyRequest): Promise<void> {
  const redirect = signIn(context);
  if (redirect) return context.response.send(303, { ...privateHeaders, ...redirect });
  const { headers, body } = await appPage();
  context.response.send(200, headers, body);
}

/** A browser gets a page, and any other client the usual Status. */
async function showRefusal(error: unknown, request: FastifyRequest, reply: FastifyReply): Promise<void> {
  const { response, headers } = request.context;
  if (!(error instanceof StatusError) || !headers.accept?.includes('text/html'))
    return handleError(error, request, reply);
  const page = await refusalPage(error).catch(() => undefined);
  if (!page) return handleError(error, request, reply);
  response.refusal = error;
  response.send(error.code, page.headers, page.body);
}

async function sendJson(
  { context: { caller, url, response, signal }, server }: FastifyRequest,
  answer: (visit: Visit, query: URLSearchParams) => Promise<object>,
): Promise<void> {
  const body = JSON.stringify(await answer(new Visit(server.services, caller, signal), queryOf(url)));
  response.send(200, { ...privateHeaders, 'content-type': mediaTypes.json }, Buffer.from(body));
}
