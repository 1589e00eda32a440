/**
 * The same requests go to one API server directly, through `/clusters/<id>` and through `/flat`, and the answers must agree.
 * DIFFERENTIAL_REQUESTS and DIFFERENTIAL_SEED choose how many and which. After DIFFERENTIAL_SECONDS no further round begins.
 */
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { createCrd, widgets } from '../support/kinds.ts';
import { startWorld } from '../support/world.ts';
import { compare } from './differential/compare.ts';
import { Random } from './differential/random.ts';
import { type Generated, generate } from './differential/requests.ts';
import { resources, rootOf } from './differential/resources.ts';
import { type Observed, Route, type Twin } from './differential/route.ts';

const total = Number(process.env.DIFFERENTIAL_REQUESTS ?? 1000);
const seed = process.env.DIFFERENTIAL_SEED ?? '1';
const mostMs = Number(process.env.DIFFERENTIAL_SECONDS ?? Number.POSITIVE_INFINITY) * 1000;
/** A round starts with empty namespaces, and depends only on the seed and its number. */
const ROUND = 250;
const LANES = 6;
const MOST_SHOWN = 200;

/** After a U+2028, tap's parser drops the rest of a test's output, and takes the test for passed. */
const printable = (text: string) => text.replace(/[^ -~]/g, ' ');
const timeout = 600_000 + total * 100;

t.setTimeout(timeout);
await t.test('the gateway answers as the server does', { timeout }, async (t) => {
  const world = await startWorld(t, 'fleet', { tenants: 1 });
  const alpha = world.tenants[0]!;
  await Promise.all([world.home, alpha].map((workspace) => createCrd(workspace, widgets)));
  // A server answers 429 until its cache of a resource is filled.
  for (const resource of resources) await eventually(() => alpha.client.get(`${rootOf(resource)}/${resource.plural}`));
  const gateway = await startGateway(
    t,
    world,
    { manageFleet: false },
    { logs: { write: (line: string) => (line.includes('"err"') ? t.comment(printable(line)) : undefined) } },
  );
  const routes = [
    new Route('direct', alpha.client.target, alpha.id),
    new Route('member', (await gateway.client(`/clusters/${alpha.id}`)).target, alpha.id),
    new Route('flat', (await gateway.client('/flat')).target, alpha.id),
  ];
  t.teardown(() => Promise.all(routes.map((route) => route.close())));

  const differences: string[] = [];
  const codes: Record<number, number> = {};
  let [rounds, compared] = [0, 0];

  async function createTwin(suffix: string): Promise<Twin> {
    const namespace = `twin${suffix}`;
    await alpha.client.create('/api/v1/namespaces', { metadata: { name: namespace } });
    await alpha.client.create(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: 'default' } });
    return { namespace, label: `mark${suffix}`, written: new Map() };
  }

  async function empty({ namespace, label, written }: Twin): Promise<void> {
    written.clear();
    for (const resource of resources) {
      const [root, { plural, isClusterScoped }] = [rootOf(resource), resource];
      await alpha.client.delete(
        isClusterScoped ? `${root}/${plural}?labelSelector=twin=${label}` : `${root}/namespaces/${namespace}/${plural}`,
      );
    }
  }

  async function runRound(round: number, twins: Twin[]): Promise<void> {
    const random = new Random(`${seed} ${round}`);
    for (let step = 0; step < Math.min(ROUND, total - round * ROUND); step++) {
      const request = generate(random);
      // All routes read the same twin, so that its UIDs, versions and times must agree too.
      const read = request.method === 'GET' ? random.pick(twins) : undefined;
      const ask = (asked: Generated) =>
        Promise.all(routes.map((route, index) => route.ask(asked, read ?? twins[index]!)));
      let answers = await ask(request);
      // On a busy machine, a watch's one second can be over before its events are sent.
      const isUneven = [1, 2].some(
        (index) => request.query.watch && compare(request, routes[index]!.name, answers[0]!, answers[index]!),
      );
      if (isUneven && request.query.timeoutSeconds === '1')
        answers = await ask({ ...request, query: { ...request.query, timeoutSeconds: '10' } });
      const direct = answers[0] as [Observed];
      codes[direct[0].code] = (codes[direct[0].code] ?? 0) + 1;
      if (++compared % 5000 === 0) t.comment(`${compared} requests, ${differences.length} differences`);
      for (const index of [1, 2]) {
        const { name } = routes[index]!;
        const difference = compare(request, name, direct, answers[index]!);
        if (!difference) continue;
        const report = `round ${round}, step ${step}, ${name} ${difference} <- ${JSON.stringify(request)}`;
        if (differences.push(report) <= MOST_SHOWN) t.comment(printable(report));
      }
      // The twins are no longer alike.
      if (!read && new Set(answers.map(([answer]) => answer!.code < 300)).size > 1) await Promise.all(twins.map(empty));
    }
  }

  const start = performance.now();
  await Promise.all(
    Array.from({ length: LANES }, async (_, lane) => {
      const twins = await Promise.all(routes.map((_, index) => createTwin(`${lane}x${index}`)));
      while (rounds * ROUND < total && performance.now() - start < mostMs) {
        await runRound(rounds++, twins);
        await Promise.all(twins.map(empty));
      }
    }),
  );

  t.comment(
    `seed ${seed}: ${compared} requests in ${Math.round((performance.now() - start) / 1000)} s, ${routes.map(({ name, sent }) => `${sent} ${name}`).join(', ')} with pages; ${differences.length} differences`,
  );
  t.comment(`the server's codes: ${JSON.stringify(codes)}`);
  t.equal(differences.length, 0, 'no difference is unintended');
  t.ok(
    [200, 201, 400, 404, 405, 406, 409, 415, 422].every((code) => codes[code]),
    'the requests met with success and with each common refusal',
  );
});
