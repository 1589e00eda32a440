/** Makes connections of what home's objects say. Whoever can write those must get no file or command of the gateway's. */
import type { AllowedPlugin } from '../../../config/inventory.ts';
import { decodeText } from '../../../lib/codec/text.ts';
import type { Connection, ExecPlugin } from '../../../upstream/connection.ts';
import { defaultContext, fieldsOf } from '../../../upstream/kubeconfig.ts';
import { connectionFrom } from '../../../upstream/kubeconfig-context.ts';
import { type ClusterFields, parseKubeconfig, type UserFields } from '../../../upstream/kubeconfig-document.ts';

/** Parsing holds up every request. One cluster's kubeconfig takes under 10 KiB. */
const maxKubeconfigBytes = 128 * 1024;
const maxAliasCount = 100;

/** `plugin` gives the plugin to run in place of the one that the fields name, or throws. */
export function untrustedConnection(
  subject: string,
  fields: ClusterFields & UserFields,
  plugin: (named: ExecPlugin) => ExecPlugin,
): Connection {
  const read = (field: string): never => {
    throw new Error(`${subject} names a file in ${field}, which only the gateway's own kubeconfig may. Put it inline.`);
  };
  const connection = connectionFrom(subject, fields, { read, plugin });
  if (!connection.origin.startsWith('https:')) throw new Error(`The server of ${subject} must be an https:// URL.`);
  return connection;
}

/** The current context of the kubeconfig in a Secret's value. */
export function connectionInKubeconfig(subject: string, bytes: Buffer, allowed?: readonly AllowedPlugin[]): Connection {
  if (bytes.length > maxKubeconfigBytes)
    throw new Error(`The kubeconfig in ${subject} is larger than ${maxKubeconfigBytes / 1024} KiB.`);
  const document = parseKubeconfig(decodeText(bytes), `in ${subject}`, maxAliasCount);
  const names = document.contexts.map(({ name }) => name);
  const context = defaultContext({ currentContext: document['current-context'], names });
  if (context === undefined) throw new Error(`The kubeconfig in ${subject} has no current context. Set one.`);
  const { fields } = fieldsOf([{ ...document, folder: '', subject }], context, subject);
  return untrustedConnection(subject, fields, onlyListed(subject, allowed));
}

/** A plugin's arguments and variables can make it read files or run programs, so the config lists those too. */
export const onlyListed =
  (subject: string, allowed: readonly AllowedPlugin[] = []) =>
  (named: ExecPlugin): ExecPlugin => {
    const candidates = allowed.filter(({ command }) => command === named.command);
    const isListed = ({ args, env = {} }: AllowedPlugin): boolean =>
      args.length === named.args.length &&
      named.args.every((arg, index) => fits(args[index], arg)) &&
      named.env.every(({ name, value }) => Object.hasOwn(env, name) && fits(env[name], value));
    const listed = candidates.find(isListed);
    if (listed) {
      // Leaving one out could give the plugin the gateway's own identity. The cluster's extension is not listed at all.
      const fixed = Object.entries(listed.env ?? {}).filter(([, value]) => !value.endsWith('*'));
      const chosen = named.env.filter(({ name }) => !fixed.some(([own]) => own === name));
      return { ...named, env: [...chosen, ...fixed.map(([name, value]) => ({ name, value }))], config: undefined };
    }
    const what = candidates.length > 0 ? ' with arguments or variables' : ',';
    throw new Error(
      `${subject} names the plugin ${JSON.stringify(named.command.slice(0, 100))}${what} which the inventory's "plugins" does not list.`,
    );
  };

/** No flag, URL, `@file`, absolute path or parent folder. */
const plainWord = /^(?!.*(?:\.\.|:\/))\w[\w.:/@+-]{0,252}$/;

const fits = (pattern: string | undefined, given: string): boolean =>
  pattern?.endsWith('*')
    ? given.startsWith(pattern.slice(0, -1)) && plainWord.test(given.slice(pattern.length - 1))
    : pattern === given;
