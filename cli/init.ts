/** `wildgate init`: creates the CA and the keys in the state folder. */
import { Command } from 'commander';
import { State } from '../server/state.ts';
import { stateSettingsOf, withSettings } from './settings.ts';

export function initCommand(): Command {
  const command = new Command('init').description(
    'Make the CA and the keys without serving, so that replicas can share them. Existing ones are kept.',
  );
  return withSettings(command, ['stateDir', 'keysFile']).action(async () => {
    const state = new State(await stateSettingsOf(command));
    for (const warning of await state.ensureSecrets({ withAuthority: true })) console.error(`wildgate: ${warning}`);
    console.log(`The CA is in ${state.caFile}, and the keys are in ${state.keysFile}. Both are secret.`);
  });
}
