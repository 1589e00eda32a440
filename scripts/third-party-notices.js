// Credits the packages whose code is in a bundle.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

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

/** Writes their licences into the bundle's folder, from esbuild's `metafile`. */
export function writeNotices(folder, metafile) {
  const notices = [
    'The files in this folder include code from these packages.',
    ...bundledPackages(metafile).map(noticeOf),
  ];
  writeFileSync(join(folder, 'THIRD-PARTY-NOTICES.txt'), `${notices.join(`\n\n${'-'.repeat(80)}\n\n`)}\n`);
}
