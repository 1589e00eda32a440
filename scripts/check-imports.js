// Holds the direction of imports between the project's folders. Takes the project's root; by default this one.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The folders of src/, from the top down. */
const LAYERS = 'cli playground doctor server routes auth binder workspaces merge flat upstream config kube'.split(' ');
const downFrom = (layer) => LAYERS.slice(LAYERS.indexOf(layer));

/** What each folder may import beside itself. */
const ALLOWED = {
  'index.ts': ['server', 'config', 'kube'],
  cli: [...LAYERS, 'examples'],
  playground: downFrom('server'),
  doctor: downFrom('workspaces'),
  server: downFrom('routes'),
  routes: downFrom('auth'),
  auth: ['upstream', 'config', 'kube'],
  binder: ['upstream', 'kube'],
  workspaces: ['upstream', 'config', 'kube'],
  merge: ['kube'],
  flat: ['kube'],
  upstream: ['kube'],
  config: ['kube'],
  kube: [],
  // An example stands for a user's own controller, which has only the gateway's URL.
  examples: [],
};

const BACKENDS = ['src/workspaces/kcp/', 'src/workspaces/fleet/', 'src/binder/'];

/** Static, type-only, dynamic and bare imports, and re-exports, of the project's own files. */
const IMPORT = /\b(?:from|import)\s*\(?\s*(['"`])((?:\.\.?|#package)\/.*?)\1/g;
const COMMENT_LINE = /^[ \t]*(?:\/\/|\/\*|\*).*$/gm;

function folderOf(file) {
  const [top, next] = file.split('/');
  return top === 'src' ? next : top;
}

function* importsOf(file) {
  const code = readFileSync(file, 'utf8').replace(COMMENT_LINE, '');
  for (const { 2: specifier, index } of code.matchAll(IMPORT)) {
    const target = specifier.startsWith('.') ? join(dirname(file), specifier) : specifier.replace('#package/', '');
    yield { target: normalize(target).replace(/^dist\//, ''), line: code.slice(0, index).split('\n').length };
  }
}

/** Why `folder` may not import the file `target`, if it may not. */
function objection(folder, target) {
  if (target === 'package.json' || folderOf(target) === folder) return undefined;
  if (!ALLOWED[folder].includes(folderOf(target))) {
    return `${folder}/ may import ${ALLOWED[folder].map((name) => `${name}/`).join(', ') || 'no other folder'}`;
  }
  if (folder === 'routes' && BACKENDS.some((backend) => target.startsWith(backend))) return 'routes/ knows no backend';
  return undefined;
}

function findingsIn(file) {
  const folder = folderOf(file);
  if (!Object.hasOwn(ALLOWED, folder)) return [`${file}: is in no folder that scripts/check-imports.js lists.`];
  return [...importsOf(file)].flatMap(({ target, line }) => {
    const reason = objection(folder, target);
    return reason ? [`${file}:${line}: imports ${target}, but ${reason}.`] : [];
  });
}

process.chdir(process.argv[2] ?? fileURLToPath(new URL('..', import.meta.url)));
const files = ['src', 'examples']
  .filter((top) => existsSync(top))
  .flatMap((top) => readdirSync(top, { recursive: true }).map((file) => join(top, file)))
  .filter((file) => /\.[cm]?[jt]s$/.test(file) && !file.includes('/node_modules/'))
  .sort((a, b) => a.localeCompare(b));
const findings = files.flatMap(findingsIn);

console.log(findings.join('\n') || `The imports of ${files.length} files follow the layout.`);
process.exitCode = findings.length > 0 ? 1 : 0;
