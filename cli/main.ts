#!/usr/bin/env node
/** The `wildgate` program: registers the commands, and prints a `SettingsError` without a stack trace. */
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { SettingsError } from '../config/settings-error.ts';
import { bindCommand } from './bind/command.ts';
import { doctorCommand } from './doctor/command.ts';
import { eachControllerCommand } from './each-controller/command.ts';
import { eachCommand } from './each/command.ts';
import { exampleCommand } from './example.ts';
import { initCommand } from './init.ts';
import { kubeconfigCommand } from './kubeconfig.ts';
import { playgroundCommand } from './playground/command.ts';
import { publishCommand } from './publish/command.ts';
import { recordCommand } from './record.ts';
import { replayCommand } from './replay.ts';
import { revokeTokenCommand } from './revoke-token.ts';
import { rotateKeyCommand } from './rotate-key.ts';
import { serveCommand } from './serve.ts';

const { version, description } = JSON.parse(
  readFileSync(new URL(import.meta.resolve('#package/package.json')), 'utf8'),
) as Record<'version' | 'description', string>;

// Each command imports what is slow to load only once it runs, so that the others start quickly.
const program = new Command('wildgate').description(description).version(version);
for (const command of [serveCommand(), kubeconfigCommand(), revokeTokenCommand(), rotateKeyCommand(), doctorCommand()])
  program.addCommand(command);
program.addCommand(publishCommand());
program.addCommand(bindCommand());
program.addCommand(eachControllerCommand());
program.addCommand(eachCommand());
for (const command of [recordCommand(), replayCommand()]) program.addCommand(command);
for (const command of [initCommand(), playgroundCommand(), exampleCommand()]) program.addCommand(command);

// EPIPE only means that the reader, such as `head`, has closed the pipe.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') return;
  console.error(`wildgate: Cannot write the output: ${error.message}.`);
  process.exitCode = 1;
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof SettingsError)) throw error;
  console.error(`wildgate: ${error.message}`);
  process.exitCode = 1;
}
