// Replaces the compiled examples with ones that hold the parts of @kubernetes/client-node that they use.
// An installed package can then run them without that client, which is larger than all its other dependencies together.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const OUTPUT = 'dist/examples';

/** The folders of the packages that have code in the bundle. */
function bundledPackages({ outputs }) {
  const files = Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const folders = files.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  return [...new Set(folders)].sort((a, b) => a.localeCompare(b));
}

function noticeOf(folder) {
  const read = (file) => readFileSync(join(folder, file), 'utf8').trim();
  const { name, version, license, author } = JSON.parse(read('package.json'));
  const texts = readdirSync(folder)
    .filter((file) => /^((un)?licen[cs]e|notice|copying)/i.test(file))
    .map(read);
  if (texts.length === 0) {
    if (!license || !author) throw new Error(`${name} names no licence or author, so it cannot be shipped.`);
    texts.push(
      `By ${author.name ?? author}. The package declares the licence ${license}, and has no file with its text.`,
    );
  }
  return [`${name} ${version} (${license})`, ...texts].join('\n\n');
}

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

const notices = [
  'The files in this folder include code from these packages.',
  ...bundledPackages(metafile).map(noticeOf),
];
writeFileSync(join(OUTPUT, 'THIRD-PARTY-NOTICES.txt'), `${notices.join(`\n\n${'-'.repeat(80)}\n\n`)}\n`);
