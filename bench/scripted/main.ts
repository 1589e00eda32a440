/** The scripted upstream's process. Its one argument is a file that holds a `Setup`. */
import { readFile } from 'node:fs/promises';
import { serveFleet } from './fleet.ts';
import { serveKcp } from './kcp.ts';
import type { Setup } from './script.ts';

const setup = JSON.parse(await readFile(process.argv[2] ?? '', 'utf8')) as Setup;
const { script } = setup;
const urls = script.backend === 'fleet' ? await serveFleet(setup, script) : [await serveKcp(setup, script)];
console.log(`listening on ${urls.join(' ')}`);
