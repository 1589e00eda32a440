import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import tap from 'tap';

export const CHECKOUT = fileURLToPath(new URL('.', import.meta.resolve('#package/package.json')));

tap.setTimeout(900_000);

/** Runs a shell line as a user would: without what `npm run` and tap add to the environment. Gives its output. */
export async function shell(line: string, cwd: string): Promise<string> {
  const own = /^(npm_(package_|lifecycle_|config_local_prefix)|NODE_OPTIONS$|_?TAP)/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !own.test(name)));
  env.PATH = env.PATH?.split(':')
    .filter((folder) => !folder.endsWith('node_modules/.bin'))
    .join(':');
  const options = { cwd, env: { ...env, npm_config_prefer_offline: 'true', npm_config_audit: 'false' } };
  const { stdout } = await promisify(execFile)('/bin/sh', ['-ec', line], options).catch((error) => {
    throw new Error(`${error.message}${error.stdout}`);
  });
  return stdout;
}
