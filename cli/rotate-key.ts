/** `wildgate rotate-key`: adds a new signing key. */
import { Command } from 'commander';
import { rotateKeys } from '../auth/keys.ts';
import { State } from '../server/state.ts';
import { stateSettingsOf, withSettings } from './settings.ts';

export function rotateKeyCommand(): Command {
  const command = new Command('rotate-key')
    .description('Sign new tokens with a new key. A running gateway takes it up by itself.')
    .option('--revoke', 'Drop the earlier keys, and with them every token issued so far.');

  return withSettings(command, ['stateDir', 'keysFile']).action(async ({ revoke = false }: { revoke?: boolean }) => {
    const state = new State(await stateSettingsOf(command));
    await state.updateKeys((keys) => rotateKeys(keys, { revoke }));
    console.log(
      `${state.keysFile} has a new signing key. Earlier tokens ${revoke ? 'are revoked' : 'work until they expire'}.`,
    );
  });
}
