import { PassThrough } from 'node:stream';
import t from 'tap';
import { Lifetime } from '../../../lib/async/clock.ts';
import { constant } from '../../../lib/async/live.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { everything } from '../../../workspaces/grants/grant.ts';
import { plainQuery } from '../../../workspaces/kcp/shard-sources.ts';
import type { Workspace } from '../../../workspaces/membership.ts';
import { CrdNames } from '../../../workspaces/sources/crd-names.ts';
import { memberSource } from '../../../workspaces/sources/member-source.ts';
import { mergeWatches } from '../../../workspaces/sources/merged-watch.ts';
import { ScriptedStore } from '../../support/scripted-store.ts';
import { VirtualClock } from './model/virtual-clock.ts';

const widgets = plainQuery({ group: 'example.dev', version: 'v1', resource: 'widgets' });

/** One watch of Widgets across a hundred members in memory, none of which has them yet. */
function watchFleet(t: { teardown(stop: () => void): void }, { servesCrds }: { servesCrds: boolean }) {
  const [clock, running] = [new VirtualClock(), new Lifetime()];
  t.teardown(() => running.end());
  const query = { ...widgets, verb: 'watch' as const, heartbeatSeconds: 60, crdNames: new CrdNames(running.signal) };
  const fleet = { clock, requests: 0, events: 0, install: (_member: number) => {} };
  const installed = new Set<number>();
  const crdWatches = new Map<number, PassThrough>();
  const store = new ScriptedStore();
  store.put({ name: 'one' });
  fleet.install = (member) => {
    installed.add(member);
    crdWatches.get(member)?.write('{"type":"ADDED","object":{"metadata":{"resourceVersion":"5"}}}\n');
  };

  function answer(member: number, path: string) {
    const parameters = new URLSearchParams(path.split('?')[1]);
    const reply = (code: number, body: Buffer | PassThrough = Buffer.from('{}')) => ({ code, headers: {}, body });
    const isCrd = path.includes('customresourcedefinitions');
    fleet.requests++;
    if (path === '/readyz') return reply(200);
    if (isCrd ? !servesCrds : !installed.has(member)) return reply(404);
    if (!parameters.has('watch')) return reply(200, Buffer.from(store.list(parameters).body));
    const stream = new PassThrough();
    clock.after(Number(parameters.get('timeoutSeconds')) * 1000, () => stream.end());
    if (isCrd) crdWatches.set(member, stream);
    return reply(200, stream);
  }

  const sources = Array.from({ length: 100 }, (_, member) => {
    const send = async ({ path }: { path: string }) => answer(member, path);
    const server = { connection: { origin: `https://member${member}` }, send };
    const upstream = { name: `m${member}`, server, basePath: '', healthPath: '', clock } as unknown as Upstream;
    const served = async () => ({ kinds: [] });
    const discoveryCache = { kinds: [], recent: served, groupVersion: served };
    const workspace = { id: upstream.name, upstream, discoveryCache } as unknown as Workspace;
    return memberSource(workspace, constant(everything), query, true);
  });
  const sink = { ready: async () => {}, send: (changes: readonly unknown[]) => void (fleet.events += changes.length) };
  void mergeWatches(constant(sources), new Map(), sink, { clock }, running.signal);
  return fleet;
}

for (const [title, servesCrds, noticedMs] of [
  ['whose CRDs can be watched', true, 11_000],
  ['whose CRDs cannot be watched', false, 611_000],
] as const) {
  await t.test(`members that lack a watched kind, and ${title}`, async (t) => {
    const fleet = watchFleet(t, { servesCrds });
    await fleet.clock.advance(5000);
    fleet.requests = 0;
    await fleet.clock.advance(700_000);
    t.ok(fleet.requests < 700, `cost under a request a second (${fleet.requests} in 700 s)`);
    fleet.install(42);
    await fleet.clock.advance(noticedMs);
    t.equal(fleet.events, 1, `and one that gains it is noticed within ${noticedMs / 1000} s`);
  });
}
