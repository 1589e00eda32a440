/** Runs `wildgate publish`: reads its files, and writes nothing until all of the output is known to be good. */
import { stat, writeFile } from 'node:fs/promises';
import type { Settings } from '../../config/schema.ts';
import { SettingsError } from '../../config/settings-error.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { readConfiguredFile, State } from '../../server/state.ts';
import type { PublishFlags } from './command.ts';
import { parseDocuments } from './documents.ts';
import { readFiles } from './files.ts';
import { printObjects } from './print.ts';
import { publish } from './publish.ts';
import type { PublishSettings } from './settings.ts';

type StateSettings = Omit<Settings, 'kubeconfig'>;

export async function runPublish(flags: PublishFlags, stateSettings: StateSettings): Promise<void> {
  if (flags.allowLoss && !flags.previous) throw new SettingsError('--allow-loss needs --previous.');
  if (flags.workloads === '-')
    throw new SettingsError("--workloads needs a file: standard output takes home's objects.");
  const backend = flags.backend ?? (/^root$|:/.test(flags.workspace) ? 'kcp' : 'fleet');
  const workloadsFile = flags.workloads ?? (backend === 'kcp' ? `${flags.name}-workloads.yaml` : undefined);
  const settings: PublishSettings = {
    name: flags.name,
    workspace: flags.workspace,
    backend,
    mode: flags.mode,
    controllerImage: flags.controllerImage,
    when: flags.when,
    max: flags.max,
    shareSecrets: flags.shareSecrets,
    homeRunsPods: workloadsFile === undefined,
    namespace: flags.namespace,
    exportClusterScoped: flags.exportClusterScoped ?? [],
    gateway: await gatewayOf(flags, stateSettings),
    mayBind: flags.allowBind ?? [],
    webhookUrl: flags.webhookUrl,
    webhookCa: flags.webhookCaFile && (await readCa(flags.webhookCaFile)),
    allowLoss: flags.allowLoss ?? false,
  };

  const files = await readFiles(flags.filename);
  const previousFiles = flags.previous === undefined ? undefined : await readFiles([flags.previous]);
  const { home, workloads, notes, verdict } = publish(
    parseDocuments(files),
    settings,
    previousFiles && parseDocuments(previousFiles),
  );
  if (workloadsFile !== undefined) {
    await writeWorkloads(workloadsFile, printObjects(workloads), [...files, ...(previousFiles ?? [])]);
    notes.push(
      `The workloads are in ${workloadsFile}. Apply it to the cluster that runs the Pods, and name that cluster in the gateway's podKubeconfig.`,
    );
  }
  process.stdout.write(printObjects(home));
  // A manifest's names must not drive the terminal.
  const lines = [...notes.map((note) => `- ${note}`), verdict].map((line) => line.replace(/[^\P{Cc}\n]/gu, '?'));
  process.stderr.write(`${lines.join('\n')}\n`);
}

async function gatewayOf(flags: PublishFlags, settings: StateSettings): Promise<PublishSettings['gateway']> {
  const state = new State(settings);
  const server = flags.server ?? settings.externalUrl ?? (await state.announcedUrl());
  if (!server)
    throw new SettingsError(`No gateway has listened with the state in ${state.folder}. Pass its URL with --server.`);
  const { origin, pathname } = new URL(server);
  if (pathname !== '/')
    throw new SettingsError(
      `A Pod's in-cluster configuration has only a host and a port, but ${server} has a path. Pass --server without one.`,
    );
  const account = flags.gatewayAccount ?? { kind: 'ServiceAccount', namespace: 'wildgate', name: 'wildgate' };
  return { url: origin, ca: await state.clientCa(), account };
}

/** Only the certificates, since such a file may hold the key too. */
async function readCa(path: string): Promise<string> {
  const blocks = (await readConfiguredFile(path)).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!blocks) throw new SettingsError(`--webhook-ca-file ${path} holds no certificate in PEM.`);
  return `${blocks.join('\n')}\n`;
}

async function writeWorkloads(path: string, text: string, inputs: readonly { path: string }[]): Promise<void> {
  const identityOf = (file: string) =>
    stat(file).then(
      ({ dev, ino }) => `${dev}:${ino}`,
      () => undefined,
    );
  const target = await identityOf(path);
  if (target && (await Promise.all(inputs.map((input) => identityOf(input.path)))).includes(target))
    throw new SettingsError(`The workloads would overwrite the input ${path}. Name another file with --workloads.`);
  await writeFile(path, text).catch((error: unknown) => {
    throw new SettingsError(`Cannot write ${path}: ${messageOf(error)}. Name another file with --workloads.`);
  });
}
