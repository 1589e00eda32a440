import t from 'tap';
import { systemClock } from '../../lib/async/clock.ts';
import { constant, LiveValue } from '../../lib/async/live.ts';
import { everything } from '../../workspaces/grants/grant.ts';
import { emptyMembership } from '../../workspaces/membership.ts';
import { parseUrl } from '../../workspaces/virtual/address.ts';
import { VirtualWorkspaceClient } from '../../workspaces/virtual-workspace-client.ts';

const home = { id: 'home', upstream: { clock: systemClock }, grant: everything };
const membership = constant({ ...emptyMembership, members: new Map([['home', home]]) });
const accessOf = (scope, findUnlisted?) =>
  new VirtualWorkspaceClient(
    { type: 'root' },
    { home, membership, findUnlisted },
    { delegation: () => undefined },
    { rights: { of: 'user' }, scope },
  );

t.test("text that is no workspace's name is refused before it can reach a URL", async (t) => {
  const asked = [];
  const virtualWorkspace = accessOf({}, async (name) => asked.push(name) && { ...home, id: name });
  await t.rejects(
    virtualWorkspace.member('root/api/v1/secrets?watch=true&x=', new AbortController().signal),
    /not a member/,
  );
  await virtualWorkspace.member('root:other', new AbortController().signal);
  t.same(asked, ['root:other']);
});

t.test("a user's token that leaves out home has only what a controller needs there", async (t) => {
  const allows = (scope, path) => accessOf(scope).home.allows(parseUrl('GET', path).operation.request);
  const [secrets, leases] = ['/api/v1/secrets', '/apis/coordination.k8s.io/v1/leases'];
  t.same(
    [secrets, leases].map((path) => allows({}, path)),
    [true, true],
  );
  t.same(
    [secrets, leases].map((path) => allows({ workspaces: ['alpha'] }, path)),
    [false, true],
  );
});

t.test("a user's token loses home as soon as home stops matching its selector", async (t) => {
  const live = new LiveValue(membership.value);
  let labels = { env: 'prod' };
  const { home: client } = new VirtualWorkspaceClient(
    { type: 'root' },
    { home, membership: live },
    { delegation: () => undefined, labelsOf: () => ({ all: labels, trusted: labels }) },
    { rights: { of: 'user' }, scope: { selector: 'env=prod' } },
  );
  const { request } = parseUrl('GET', '/api/v1/secrets').operation;
  t.equal(client.allows(request), true);
  labels = { env: 'dev' };
  live.set({ ...live.value });
  t.equal(client.allows(request), false);
});
