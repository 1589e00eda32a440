import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t, { type Test } from 'tap';
import { scratchFolder } from '../support/scratch.ts';

const SCRIPT = fileURLToPath(import.meta.resolve('#package/scripts/check-imports.js'));

async function check(t: Test, files: Record<string, string>) {
  const root = await scratchFolder(t);
  for (const [file, code] of Object.entries(files)) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), code);
  }
  return spawnSync(process.execPath, [SCRIPT, root], { encoding: 'utf8' });
}

await t.test('imports that point down the layout pass', async (t) => {
  const { status, stdout } = await check(t, {
    'cli/main.ts': "import './playground/cluster.ts';\nawait import('../examples/widgets.ts');",
    'cli/doctor/checks.ts': "import { a } from '../../workspaces/sources/cursor.ts';",
    'server/app.ts': "import { a } from '../workspaces/kcp/backend.ts';",
    'routes/list.ts': "import type { A } from '../workspaces/workspace-client.ts';",
    'workspaces/virtual/root.ts': "import '../kcp/backend.ts';\nimport '../fleet/backend.ts';",
    'workspaces/kcp/backend.ts': "import { a } from '../../upstream/pool.ts';\nimport '../sources/source.ts';",
    'workspaces/fleet/binder/endpoints.ts': "import '../../virtual/address.ts';",
    'lib/kube/status.ts': "// Split from '../../server/app.ts'.\nimport { z } from 'zod';",
    'examples/widgets.ts': "import './informer.ts';",
    'test/a.test.ts': "import '../cli/main.ts';",
  });
  t.equal(stdout, 'The imports of 9 files follow the layout.\n');
  t.equal(status, 0);
});

await t.test('each import that breaks the layout is reported with its place and the rule', async (t) => {
  const layers = 'server/, routes/, views/, workspaces/, auth/, upstream/, config/, lib/';
  // biome-ignore format: a table
  const cases = [
    ['auth/a.ts', "import '#package/server/a.ts';", ':1: imports server/a.ts, but auth/ may import upstream/, config/, lib/.'],
    ['cli/a.ts', "import '../test/a.ts';", `:1: imports test/a.ts, but cli/ may import ${layers}, examples/.`],
    ['config/a.ts', "import type {\n  A,\n} from '../upstream/a.ts';", ':3: imports upstream/a.ts, but config/ may import lib/.'],
    ['examples/a.ts', "import '../lib/a.ts';", ':1: imports lib/a.ts, but examples/ may import no other folder.'],
    ['lib/a.ts', "import { a } from '../config/a.ts';", ':1: imports config/a.ts, but lib/ may import no other folder.'],
    ['misc/a.ts', '', ': is in no folder that scripts/check-imports.js lists.'],
    ['routes/a.ts', "import '../workspaces/fleet/a.ts';", ':1: imports workspaces/fleet/a.ts, but routes/ may not import workspaces/fleet/.'],
    ['upstream/a.ts', "await import('../auth/a.ts');", ':1: imports auth/a.ts, but upstream/ may import config/, lib/.'],
    ['views/a.ts', "import '../workspaces/kcp/a.ts';", ':1: imports workspaces/kcp/a.ts, but views/ may not import workspaces/kcp/.'],
    ['views/flat/a.ts', "export * from '../../workspaces/a.ts';", ':1: imports workspaces/a.ts, but views/flat/ may not import workspaces/.'],
    ['workspaces/fleet/a.ts', "import '../virtual/a.ts';", ':1: imports workspaces/virtual/a.ts, but workspaces/fleet/ may not import workspaces/virtual/.'],
    ['workspaces/fleet/binder/a.ts', "import '../../kcp/a.ts';", ':1: imports workspaces/kcp/a.ts, but workspaces/fleet/binder/ may not import workspaces/kcp/.'],
    ['workspaces/kcp/a.ts', "import '../fleet/a.ts';", ':1: imports workspaces/fleet/a.ts, but workspaces/kcp/ may not import workspaces/fleet/.'],
    ['workspaces/sources/a.ts', "import '../kcp/a.ts';", ':1: imports workspaces/kcp/a.ts, but workspaces/sources/ may not import workspaces/kcp/.'],
  ] as const;
  const { status, stdout } = await check(t, Object.fromEntries(cases.map(([file, code]) => [file, code])));
  t.equal(stdout, cases.map(([file, , finding]) => `${file}${finding}\n`).join(''));
  t.equal(status, 1);
});
