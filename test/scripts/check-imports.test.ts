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
    'src/cli/main.ts': "import '../playground/cluster.ts';\nawait import('../../examples/widgets.ts');",
    'src/doctor/checks.ts': "import { a } from '../merge/list.ts';",
    'src/server/app.ts': "import { a } from '../workspaces/kcp/backend.ts';",
    'src/routes/list.ts': "import type { A } from '../workspaces/workspace.ts';",
    'src/workspaces/kcp/backend.ts': "import { a } from '../../upstream/pool.ts';\nimport '../grant.ts';",
    'src/kube/status.ts': "// Split from '../server/app.ts'.\nimport { z } from 'zod';",
    'examples/widgets.ts': "import './informer.ts';",
  });
  t.equal(stdout, 'The imports of 7 files follow the layout.\n');
  t.equal(status, 0);
});

await t.test('each import that breaks the layout is reported with its place and the rule', async (t) => {
  const cases = [
    ['src/kube/a.ts', "import { a } from '../config/a.ts';", ':1: imports src/config/a.ts, but kube/ may import no'],
    ['src/merge/a.ts', "import type {\n  A,\n} from '../upstream/a.ts';", ':3: imports src/upstream/a.ts'],
    ['src/flat/a.ts', "export * from '../merge/a.ts';", ':1: imports src/merge/a.ts, but flat/ may import kube/.'],
    ['src/binder/a.ts', "await import('../workspaces/a.ts');", ':1: imports src/workspaces/a.ts'],
    ['src/auth/a.ts', "import '#package/server/a.ts';", ':1: imports src/server/a.ts'],
    [
      'src/routes/a.ts',
      "import '../workspaces/fleet/a.ts';",
      ':1: imports src/workspaces/fleet/a.ts, but routes/ knows',
    ],
    ['src/playground/a.ts', "import '../doctor/a.ts';", ':1: imports src/doctor/a.ts'],
    ['src/cli/a.ts', "import '../../test/a.ts';", ':1: imports test/a.ts'],
    ['examples/a.ts', "import '../src/kube/a.ts';", ':1: imports src/kube/a.ts'],
    ['src/misc/a.ts', '', ': is in no folder'],
  ] as const;
  const { status, stdout } = await check(t, Object.fromEntries(cases.map(([file, code]) => [file, code])));
  for (const [file, , finding] of cases) t.match(stdout, file + finding, file);
  t.equal(status, 1);
});
