// Bundles the console's script and style with Preact and uPlot, so that the gateway serves them and depends on neither.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { writeNotices } from './third-party-notices.js';

const OUTPUT = 'dist/server/console/bundle';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const { metafile } = await build({
  absWorkingDir: process.cwd(),
  entryPoints: ['server/console/app/main.tsx', 'server/console/app/main.css'],
  outdir: OUTPUT,
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  metafile: true,
  logLevel: 'warning',
});
writeNotices(OUTPUT, metafile);
