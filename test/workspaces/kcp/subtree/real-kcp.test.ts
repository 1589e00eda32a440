import t from 'tap';
import { backends } from '../../../support/world.ts';
import { startOrganizations } from './real-kcp.ts';
import { testSubtree } from './scenarios.ts';

const skip = !backends.includes('kcp') && 'it needs a kcp with two shards and LogicalClusterMigration';
await t.test('a subtree on a real kcp', { skip }, async (t) => testSubtree(t, await startOrganizations(t)));
