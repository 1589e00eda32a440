/** The generated blocks of a Markdown page: what stands between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`. */
import { readFile, writeFile } from 'node:fs/promises';

/** Throws unless the page has the block exactly once, so that a mistyped marker never costs any prose. */
export function replaceBlock(page: string, name: string, text: string): string {
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [start, end] = [page.indexOf(open), page.lastIndexOf(close)];
  if (start < 0 || end < start || /<!-- \/?bench:/.test(page.slice(start + open.length, end)))
    throw new Error(`The page needs one ${open}, then one ${close}, with no other marker between them.`);
  return `${page.slice(0, start)}${open}\n\n${text}\n\n${page.slice(end)}`;
}

/** Throws what `writeBlocks` would, before any time is spent on measuring. */
export async function checkBlocks(file: URL, names: string[]): Promise<void> {
  const page = await readFile(file, 'utf8');
  for (const name of names) replaceBlock(page, name, '');
}

export async function writeBlocks(file: URL, blocks: Record<string, string>): Promise<void> {
  let page = await readFile(file, 'utf8');
  for (const [name, text] of Object.entries(blocks)) page = replaceBlock(page, name, text);
  await writeFile(file, page);
}
