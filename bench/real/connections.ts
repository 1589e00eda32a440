import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Program } from '../usage.ts';

const established = '01';

/** Counts the open IPv4 connections from the programs' first processes to the ports of `urls`, as procfs lists them. */
export function countConnections(programs: Program[], urls: string[]): number {
  const ports = new Set(urls.map((url) => Number(new URL(url).port)));
  const files = new Set(programs.flatMap(openFiles));
  return readFileSync('/proc/net/tcp', 'utf8')
    .split('\n')
    .filter((line) => {
      const [, , remote = '', state, , , , , , inode] = line.trim().split(/\s+/);
      const port = Number.parseInt(remote.slice(-4), 16);
      return state === established && ports.has(port) && files.has(`socket:[${inode}]`);
    }).length;
}

function openFiles({ pid }: Program): string[] {
  return readdirSync(`/proc/${pid}/fd`).flatMap((descriptor) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${descriptor}`);
    } catch {
      // It was closed meanwhile.
      return [];
    }
  });
}
