/** `wildgate revoke-token`: revokes the tokens of one name. */
import { Command } from 'commander';
import { tokenUserPrefix } from '../auth/caller.ts';
import { revokeToken } from '../auth/revocation.ts';
import { State } from '../server/state.ts';
import { stateSettingsOf, withSettings } from './settings.ts';

export function revokeTokenCommand(): Command {
  const command = new Command('revoke-token')
    .description('Revoke the tokens issued so far under one name. A running gateway takes it up by itself.')
    .argument('<name>', "The token's --name, or else its id. The log shows either after wildgate:token:.");

  return withSettings(command, ['stateDir', 'keysFile']).action(async (given: string) => {
    const name = given.startsWith(tokenUserPrefix) ? given.slice(tokenUserPrefix.length) : given;
    const state = new State(await stateSettingsOf(command));
    await state.updateKeys((keys) => revokeToken(keys, name, Date.now()));
    console.log(
      `${state.keysFile} now revokes every token issued so far with the name or id ${JSON.stringify(name)}.\n` +
        'Tokens are not stored, so a misspelt name revokes nothing: check that the client gets 401.',
    );
  });
}
