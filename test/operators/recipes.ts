/** How each operator is got from the Go module proxy or conda-forge. A result has `bin` and `manifests` folders. */
import { existsSync } from 'node:fs';
import { cp, mkdir, rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { buildRecipe } from '../clients/builds.ts';
import { GO_FLAGS, type Recipe, type Workshop } from '../clients/recipes.ts';

interface Sources {
  /** A Go module with its version. */
  module?: string;
  /** The module's package that becomes `bin/<name>`. */
  main?: string;
  /** Builds it from an empty module. Its own `replace` lines name folders that are modules of their own. */
  asDependency?: boolean;
  /** Files and folders of the module. */
  manifests?: string[];
  conda?: string[];
}

const sources = {
  tools: { conda: ['bubblewrap=0.11.1', 'kubernetes-helm=4.2.0', 'kubeseal=0.27.1'] },
  'argo-cd': {
    conda: ['argocd-cli=3.4.3', 'redis-server=8.8.0'],
    module: 'github.com/argoproj/argo-cd/v3@v3.4.3',
    manifests: ['manifests/core-install.yaml'],
  },
  'argo-rollouts': {
    module: 'github.com/argoproj/argo-rollouts@v1.10.1',
    main: './cmd/rollouts-controller',
    manifests: ['manifests/install.yaml'],
  },
  'cloudnative-pg': {
    module: 'github.com/cloudnative-pg/cloudnative-pg@v1.30.2',
    main: './cmd/manager',
    manifests: ['releases/cnpg-1.30.2.yaml'],
  },
  'external-secrets': {
    module: 'github.com/external-secrets/external-secrets@v0.16.2',
    main: '.',
    manifests: ['deploy/charts/external-secrets', 'deploy/crds/bundle.yaml'],
  },
  'kube-state-metrics': {
    module: 'k8s.io/kube-state-metrics/v2@v2.20.0',
    main: '.',
    manifests: ['cluster-role', 'cluster-role-binding', 'deployment', 'service', 'service-account'].map(
      (file) => `examples/standard/${file}.yaml`,
    ),
  },
  'prometheus-operator': {
    module: 'github.com/prometheus-operator/prometheus-operator@v0.93.0',
    main: './cmd/operator',
    asDependency: true,
    manifests: ['bundle.yaml'],
  },
  reloader: {
    module: 'github.com/stakater/Reloader@v1.4.22',
    main: '.',
    manifests: ['deployments/kubernetes/reloader.yaml'],
  },
  'sealed-secrets': {
    module: 'github.com/bitnami/sealed-secrets@v0.39.0',
    main: './cmd/controller',
    manifests: ['helm/sealed-secrets'],
  },
  'trust-manager': {
    module: 'github.com/cert-manager/trust-manager@v0.25.0',
    main: './cmd/trust-manager',
    manifests: ['deploy/charts/trust-manager'],
  },
} satisfies Record<string, Sources>;

export type Name = keyof typeof sources;

export const operatorNames = Object.keys(sources).filter((name) => name !== 'tools') as Name[];

export interface Installed {
  program: (name: string) => string;
  manifests: string;
}

// A module may ask for a newer Go, which then comes from the proxy too.
const GO = ['CGO_ENABLED=0', 'GOFLAGS=-buildvcs=false', 'GOTOOLCHAIN=auto', 'GOGC=400', 'go'];

/** Fetches and builds unless the cache has it. Throws if a tool is missing. */
export async function install(name: Name, progress?: (line: string) => void): Promise<Installed> {
  const { module, conda }: Sources = sources[name];
  const recipe: Recipe = {
    toolchain: [...(module ? [['go', 'version']] : []), ...(conda ? [['micromamba', '--version']] : [])],
    pins: [JSON.stringify(sources[name]), ...GO_FLAGS],
    async build(workshop) {
      if (conda) await fromConda(conda, workshop);
      if (module) await fromModule(name, module, workshop);
    },
    command: (output) => [output],
  };
  const built = await buildRecipe(name, recipe, progress);
  if ('missing' in built) throw new Error(`${built.missing}.`);
  const folder = built.command[0]!;
  return { program: (program) => join(folder, 'bin', program), manifests: join(folder, 'manifests') };
}

/** The programs find their libraries by a relative path, so the folders can move together. */
async function fromConda(packages: string[], { source, output, run }: Workshop): Promise<void> {
  const prefix = join(source, 'environment');
  const create = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  await run('env', `CONDA_PKGS_DIRS=${join(source, 'packages')}`, 'micromamba', ...create, ...packages);
  for (const folder of ['bin', 'lib', 'share'])
    if (existsSync(join(prefix, folder))) await rename(join(prefix, folder), join(output, folder));
}

/** Builds inside the module, because `go install` refuses one that has `replace` lines. */
async function fromModule(name: Name, module: string, { source, output, run }: Workshop): Promise<void> {
  const { main, asDependency, manifests = [] }: Sources = sources[name];
  const go = (folder: string, ...args: string[]) => run('env', ...GO, '-C', folder, ...args);
  const { Dir } = JSON.parse(await go(source, 'mod', 'download', '-json', module));
  await mkdir(join(output, 'manifests'));
  for (const path of manifests)
    await cp(join(Dir, path), join(output, 'manifests', basename(path)), { recursive: true });
  // Go's cache is read-only, and so would the copies be.
  await run('chmod', '-R', 'u+w', output);
  if (!main) return;
  const build = ['build', ...GO_FLAGS, '-ldflags=-s -w', '-o', join(output, 'bin', name)];
  if (asDependency) {
    const [path, version] = module.split('@');
    const program = join(path!, main);
    await go(source, 'mod', 'init', 'build');
    await go(source, 'get', `${program}@${version}`);
    await go(source, ...build, program);
  } else await go(Dir, ...build, main);
}
