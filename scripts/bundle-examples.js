// Replaces the compiled examples with ones that hold the parts of @kubernetes/client-node that they use.
// An installed package can then run them without that client, which is larger than all its other dependencies together.
import { rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { writeNotices } from './third-party-notices.js';

const OUTPUT = 'dist/examples';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
rmSync(OUTPUT, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: process.cwd(),
  entryPoints: ['examples/**/*.ts'],
  outbase: 'examples',
  outdir: OUTPUT,
  bundle: true,
  // The examples share one copy of the client.
  splitting: true,
  chunkNames: 'chunks/[hash]',
  format: 'esm',
  platform: 'node',
  target: 'node20',
  // The client's CommonJS dependencies load Node's own modules with `require`, which an ES module lacks.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  metafile: true,
  logLevel: 'warning',
});

writeNotices(OUTPUT, metafile);
