import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import type { Test } from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { serveHttps } from '../auth/https.ts';
import { startGateway } from '../support/gateway.ts';
import { scratchFolder } from '../support/scratch.ts';

/** A JSON body, a bare status code, or a handler. */
export type Document = object | number | ((request: IncomingMessage, response: ServerResponse) => unknown);

/**
 * A gateway whose upstream answers each path from `documents`, which the test may change. Watches stay open until
 * `emit` writes to them. `contexts` maps each context's name to the path of its server.
 */
export async function behindDocuments(t: Test, contexts: Record<string, string>) {
  const documents: Record<string, Document> = {};
  const watches: { path: string; response: ServerResponse }[] = [];
  const upstream = await serveHttps(t, (request, response) => {
    const { pathname: path, searchParams } = new URL(request.url ?? '', 'https://upstream');
    const document = documents[path] ?? (path.endsWith('/readyz') ? 200 : 404);
    response.setHeader('content-type', 'application/json');
    if (searchParams.has('watch')) {
      watches.push({ path, response });
      response.flushHeaders();
    } else if (typeof document === 'function') document(request, response);
    else if (typeof document === 'number') response.writeHead(document).end('scripted');
    else response.end(JSON.stringify(document));
  });
  const emit = (path: string, event: object): boolean =>
    watches.filter((watch) => watch.path === path).map(({ response }) => response.write(`${JSON.stringify(event)}\n`))
      .length > 0;

  const dir = await scratchFolder(t);
  const kubeconfig = join(dir, 'upstream.kubeconfig');
  await writeKubeconfig(
    kubeconfig,
    Object.entries(contexts).map(([name, path]) => ({ name, url: upstream.url + path, ca: upstream.ca, token: name })),
  );
  const world = { backend: 'fleet' as const, dir, kubeconfig };
  return { upstream, documents, emit, world, gateway: await startGateway(t, world, { manageFleet: false }) };
}
