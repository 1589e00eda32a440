// Holds the direction of imports between the project's folders. Takes the project's root; by default this one.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The folders of the product, from the top down. Each may import those below it. */
const LAYERS = ['cli', 'server', 'routes', 'views', 'workspaces', 'auth', 'upstream', 'config', 'lib'];
const below = (layer) => LAYERS.slice(LAYERS.indexOf(layer) + 1);

/** What each folder may import beside itself. */
const ALLOWED = {
  ...Object.fromEntries(LAYERS.map((layer) => [layer, below(layer)])),
  cli: [...below('cli'), 'examples'],
  'index.ts': ['server', 'config'],
  // An example stands for a user's own controller, which has only the gateway's URL.
  examples: [],
};

/** Folders with code that is not part of the product. */
const UNCHECKED = ['bench', 'dist', 'node_modules', 'scripts', 'test'];

const [KCP, FLEET, SOURCES, VIRTUAL] = ['kcp', 'fleet', 'sources', 'virtual'].map((name) => `workspaces/${name}/`);

/** Further limits: a folder, and those that it may not import. The first row that a file is in counts. */
const FORBIDDEN = Object.entries({
  'routes/': [KCP, FLEET],
  'views/flat/': ['workspaces/', 'auth/', 'upstream/'],
  'views/': [KCP, FLEET],
  [SOURCES]: [KCP, FLEET, VIRTUAL],
  [KCP]: [FLEET, VIRTUAL],
  // The binder publishes the URLs of virtual workspaces.
  [`${FLEET}binder/`]: [KCP],
  [FLEET]: [KCP, VIRTUAL],
});

/** Static, type-only, dynamic and bare imports, and re-exports, of the project's own files. */
const IMPORT = /\b(?:from|import)\s*\(?\s*(['"`])((?:\.\.?|#package)\/.*?)\1/g;
const COMMENT_LINE = /^[ \t]*(?:\/\/|\/\*|\*).*$/gm;

const folderOf = (file) => file.split('/')[0];

function* importsOf(file) {
  const code = readFileSync(file, 'utf8').replace(COMMENT_LINE, '');
  for (const { 2: specifier, index } of code.matchAll(IMPORT)) {
    const target = specifier.startsWith('.') ? join(dirname(file), specifier) : specifier.replace('#package/', '');
    yield { target: normalize(target).replace(/^dist\//, ''), line: code.slice(0, index).split('\n').length };
  }
}

/** The rule that `file` breaks by importing `target`, if any. */
function brokenRule(file, target) {
  const folder = folderOf(file);
  if (target !== 'package.json' && ![folder, ...ALLOWED[folder]].includes(folderOf(target))) {
    return `${folder}/ may import ${ALLOWED[folder].map((name) => `${name}/`).join(', ') || 'no other folder'}`;
  }
  const [importer, forbidden = []] = FORBIDDEN.find(([prefix]) => file.startsWith(prefix)) ?? [];
  const imported = forbidden.find((prefix) => target.startsWith(prefix));
  return imported && `${importer} may not import ${imported}`;
}

function findingsIn(file) {
  const folder = folderOf(file);
  if (!Object.hasOwn(ALLOWED, folder)) return [`${file}: is in no folder that scripts/check-imports.js lists.`];
  return [...importsOf(file)].flatMap(({ target, line }) => {
    const reason = brokenRule(file, target);
    return reason ? [`${file}:${line}: imports ${target}, but ${reason}.`] : [];
  });
}

process.chdir(process.argv[2] ?? fileURLToPath(new URL('..', import.meta.url)));
const filesIn = (top) => readdirSync(top, { recursive: true }).map((file) => join(top, file));
const files = readdirSync('.', { withFileTypes: true })
  .filter(({ name }) => !name.startsWith('.') && !UNCHECKED.includes(name))
  .flatMap((entry) => (entry.isDirectory() ? filesIn(entry.name) : entry.name))
  .filter((file) => /\.[cm]?[jt]sx?$/.test(file) && !file.includes('/node_modules/'))
  .sort((a, b) => a.localeCompare(b));
const findings = files.flatMap(findingsIn);

console.log(findings.join('\n') || `The imports of ${files.length} files follow the layout.`);
process.exitCode = findings.length > 0 ? 1 : 0;
