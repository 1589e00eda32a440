import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, readFile, stat } from 'node:fs/promises';
import { basename, join, posix } from 'node:path';
import { DockerfileParser, type Instruction } from 'dockerfile-ast';
import { validate } from 'dockerfile-utils';
import t from 'tap';
import { reservePort } from '../../cli/playground/ports.ts';
import { startStubUpstream, wildgateIn } from '../support/command.ts';
import { scratchFolder } from '../support/scratch.ts';
import { CHECKOUT, shell } from './checkout.ts';
import { checkConsole } from './console.ts';
import { checkExamples } from './examples.ts';

/** A stage whose file system is the folder `root`. This machine stands in for its base image. */
interface Stage {
  root: string;
  workdir: string;
  env: Record<string, string>;
  /** The arguments of the instructions that only describe the container. */
  settings: Record<string, string>;
}

const dockerfile = await readFile(join(CHECKOUT, 'Dockerfile'), 'utf8');
const context = (await readFile(join(CHECKOUT, '.dockerignore'), 'utf8')).match(/(?<=^!).*/gm)!;
const dir = await scratchFolder(t);
const stages = new Map<string, Stage>();

const inside = ({ root, workdir }: Stage, path: string) => join(root, posix.resolve(workdir, path));

async function copy(stage: Stage, instruction: Instruction): Promise<void> {
  const from = /--from=(\S+)/.exec(instruction.getTextContent())?.[1];
  const sources = instruction.getArguments().map((argument) => argument.getValue());
  const target = sources.pop()!;
  for (const name of sources) {
    if (!from && !context.includes(name)) throw new Error(`.dockerignore keeps ${name} from the builder.`);
    const source = from ? join(stages.get(from)!.root, name) : join(CHECKOUT, name);
    const intoFolder = target.endsWith('/') && (await stat(source)).isFile();
    await cp(source, join(inside(stage, target), intoFolder ? basename(name) : ''), {
      recursive: true,
      verbatimSymlinks: true,
    });
  }
}

/** Carries out each instruction as it is written, and gives the last stage. */
async function build(): Promise<Stage> {
  let stage!: Stage;
  for (const instruction of DockerfileParser.parse(dockerfile).getInstructions()) {
    const [keyword, text] = [instruction.getKeyword(), instruction.getArgumentsContent() ?? ''];
    if (keyword === 'FROM') {
      const name = / AS (\S+)/.exec(text)?.[1] ?? 'image';
      stage = { root: join(dir, name), workdir: '/', env: {}, settings: {} };
      stages.set(name, stage);
    } else if (keyword === 'WORKDIR') {
      stage.workdir = text;
      await mkdir(inside(stage, '.'), { recursive: true });
    } else if (keyword === 'ENV') {
      const [name, value] = text.split('=');
      stage.env[name!] = value!.replace(/^\//, `${stage.root}/`).replace('$PATH', process.env.PATH!);
    } else if (keyword === 'COPY') await copy(stage, instruction);
    else if (keyword === 'RUN') await shell(text, inside(stage, '.'));
    else stage.settings[keyword] = text;
  }
  return stage;
}

await t.test('the linter finds nothing in the Dockerfile', async (t) => {
  t.same(validate(dockerfile), []);
});

await t.test(
  "the Dockerfile's steps give a gateway that is healthy, writes only to its volume, and stops",
  async (t) => {
    const image = await build();
    const { USER, VOLUME, ENTRYPOINT, CMD, HEALTHCHECK } = image.settings;
    t.match(USER, /^[1-9]\d*:[1-9]\d*$/);
    t.notOk((await readdir(inside(image, 'node_modules'))).includes('typescript'), 'the compiler is left behind');

    await startStubUpstream(t, dir);
    const { port } = await reservePort();
    const env = { ...image.env, WILDGATE_LISTEN: `127.0.0.1:${port}`, KUBECONFIG: join(dir, 'stub.kubeconfig') };
    const container = wildgateIn(t, inside(image, '.'), []);
    const health = async () => (await container.run(JSON.parse(HEALTHCHECK!.replace(/^.*?CMD /, '')), env)).code;
    const before = new Set(await readdir(image.root, { recursive: true }));

    const gateway = container.start([...JSON.parse(ENTRYPOINT!), ...JSON.parse(CMD!)], env);
    await gateway.untilPrinted(/listening/);
    t.equal(await health(), 0);
    const kubeconfig = await container.output('wildgate kubeconfig /flat', env);
    t.match(kubeconfig, `server: https://127.0.0.1:${port}/flat`);
    await checkConsole(t, kubeconfig, inside(image, '.'));
    t.equal((await gateway.stop()).code, 0);
    t.equal(await health(), 1);
    t.notOk(existsSync(inside(image, 'node_modules/@kubernetes/client-node')), "the examples' client is left behind");
    await checkExamples(t, container, 'wildgate example', image.env);

    const written = (await readdir(image.root, { recursive: true })).filter((path) => !before.has(path));
    t.same([...new Set(written.map((path) => posix.dirname(`/${path}`)))], [VOLUME]);
  },
);
