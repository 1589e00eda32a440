/** Reads the files, folders and standard input that `-f` names. */
import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { SettingsError } from '../../config/settings-error.ts';
import { decodeText } from '../../lib/codec/text.ts';
import { messageOf } from '../../lib/kube/status.ts';

export interface InputFile {
  path: string;
  text: string;
}

const maxInputMiB = 32;

export async function readFiles(paths: readonly string[]): Promise<InputFile[]> {
  const files: InputFile[] = [];
  let room = maxInputMiB * 2 ** 20;
  for (const given of new Set(paths)) {
    try {
      for (const path of given !== '-' && (await stat(given)).isDirectory() ? await filesIn(given) : [given]) {
        const name = path === '-' ? 'standard input' : path;
        const chunks: Buffer[] = [];
        for await (const chunk of (path === '-' ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
          room -= chunk.length;
          if (room < 0) throw new SettingsError(`${name} takes the input past its limit of ${maxInputMiB} MiB.`);
          chunks.push(chunk);
        }
        files.push({ path: name, text: textOf(name, Buffer.concat(chunks)) });
      }
    } catch (error) {
      throw error instanceof SettingsError ? error : new SettingsError(`Cannot read ${given}: ${messageOf(error)}.`);
    }
  }
  return files;
}

/** The manifests in a folder and beneath it, in the order of their names. Links to folders are not followed. */
async function filesIn(folder: string): Promise<string[]> {
  const entries = (await readdir(folder, { withFileTypes: true })).filter(({ name }) => !name.startsWith('.'));
  const paths: string[] = [];
  for (const entry of entries) {
    const tool = /^kustomization(\.ya?ml)?$/i.test(entry.name)
      ? 'kustomize build'
      : entry.name === 'Chart.yaml' && 'helm template --include-crds';
    if (tool)
      throw new SettingsError(
        `${folder} has a ${entry.name}. Render it first: ${tool} ${folder} | wildgate publish -f - ...`,
      );
    if (entry.isDirectory()) paths.push(...(await filesIn(join(folder, entry.name))));
    else if (/\.(ya?ml|json)$/i.test(entry.name)) paths.push(join(folder, entry.name));
  }
  return paths.sort();
}

function textOf(name: string, bytes: Buffer): string {
  const text = decodeText(bytes);
  if (text.includes('\0') || (text.includes('\uFFFD') && !isUtf8(bytes)))
    throw new SettingsError(`${name} is not text in UTF-8, or in UTF-16 with a byte order mark. Save it as UTF-8.`);
  return text;
}
