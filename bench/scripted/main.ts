/** The scripted upstream's process. Its one argument is a file that holds a `Setup`. */
import { readFile } from 'node:fs/promises';
import { serveFleet } from './fleet.ts';
import { serveKcp } from './kcp.ts';
import { serveSubtree } from './kcp-subtree.ts';
import type { Setup } from './script.ts';

const setup = JSON.parse(await readFile(process.argv[2] ?? '', 'utf8')) as Setup;
const { script } = setup;
const urls =
  script.backend === 'fleet'
    ? await serveFleet(setup, script)
    : [await (script.backend === 'kcp' ? serveKcp(setup, script) : serveSubtree(setup, script))];
console.log(`listening on ${urls.join(' ')}`);
