import { readFile } from 'node:fs/promises';
import type { Test } from 'tap';

/** Checks that a capture may be committed. */
export async function assertFitToCommit(t: Test, file: string, mostBytes = 150_000): Promise<void> {
  const text = await readFile(file, 'utf8');
  t.ok(text.length < mostBytes, `the capture is small (${Math.round(text.length / 1000)} KB)`);
  t.notOk(/\/openapi\/|PRIVATE KEY|"\/(home|Users|tmp|opt|work)\//.test(text), 'and has no OpenAPI, key or local path');
}
