/** Makes a connection of a kubeconfig's cluster and user, by client-go's rules. */
import { SettingsError } from '../config/settings-error.ts';
import type { User } from '../lib/kube/user.ts';
import { checkConnection, type Connection, type Credentials, type ExecPlugin } from './connection.ts';
import { type ClusterFields, execExtension, type UserFields } from './kubeconfig-document.ts';
import { isLoopback, parseProxyUrl } from './proxy-choice.ts';

type Fields = ClusterFields & UserFields;
export type FileField = 'certificate-authority' | 'client-certificate' | 'client-key' | 'tokenFile';

/** How the files and the plugin that the fields name are reached. Either may refuse, by throwing. */
export interface Surroundings {
  read(field: FileField, path: string): string;
  /** Whether this token file was read the last time. */
  hadTokenFile?(path: string): boolean;
  plugin(named: ExecPlugin): ExecPlugin;
}

/** `subject` names the context in errors, such as `context "prod"`. */
export function connectionFrom(subject: string, fields: Fields, surroundings: Surroundings): Connection {
  const url = serverUrl(subject, fields);
  const proxyUrl = fields['proxy-url'];
  if (proxyUrl && !parseProxyUrl(proxyUrl))
    throw new SettingsError(`The proxy-url of ${subject} is not an http://, https:// or socks5:// URL.`);
  // client-go sends no credentials without TLS. On loopback they cross no network.
  const mayLogIn = url.protocol === 'https:' || (isLoopback(url.hostname) && !proxyUrl);
  const connection = {
    origin: url.origin,
    basePath: url.pathname.replace(/\/+$/, ''),
    ca: inlineOrFile('certificate-authority', fields, surroundings),
    insecure: fields['insecure-skip-tls-verify'],
    serverName: fields['tls-server-name'],
    proxyUrl,
    disableCompression: fields['disable-compression'],
    as: impersonated(subject, fields),
    ...(mayLogIn && credentialsOf(subject, fields, surroundings)),
  };
  checkConnection(subject, connection);
  return connection;
}

function serverUrl(subject: string, fields: Fields): URL {
  const server = fields.server.trim();
  const hasTls =
    fields['certificate-authority'] ?? fields['certificate-authority-data'] ?? fields['insecure-skip-tls-verify'];
  const isLocal = isLoopback(URL.parse(`http://${server}`)?.hostname ?? '');
  const url = URL.parse(server.includes('://') ? server : `${isLocal && !hasTls ? 'http' : 'https'}://${server}`);
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  throw new SettingsError(`The server of ${subject} is not an http(s) URL. Write it as https://HOST:PORT.`);
}

function inlineOrFile(
  field: Exclude<FileField, 'tokenFile'>,
  fields: Fields,
  surroundings: Surroundings,
): string | undefined {
  const [data, path] = [fields[`${field}-data`], fields[field]];
  return data ? Buffer.from(data, 'base64').toString() : path && surroundings.read(field, path);
}

function impersonated(subject: string, fields: Fields): User | undefined {
  const { as: name, 'as-groups': groups, 'as-uid': uid, 'as-user-extra': extra } = fields;
  if (name) return { name, groups, ...(uid && { uid }), ...(extra && { extra }) };
  if (groups.length === 0 && !uid && Object.keys(extra ?? {}).length === 0) return undefined;
  throw new SettingsError(`The user of ${subject} has as-groups, as-uid or as-user-extra, which need "as". Add it.`);
}

/** A token, a password or a certificate wins over a plugin, which then never runs. */
function credentialsOf(
  subject: string,
  fields: Fields,
  surroundings: Surroundings,
): Credentials & Pick<Connection, 'exec'> {
  const { username, password = '', exec, extensions } = fields;
  if (fields['auth-provider']) {
    throw new SettingsError(
      `The user of ${subject} logs in with auth-provider, which is not supported. Use a token, a certificate or an exec plugin.`,
    );
  }
  const token = tokenOf(fields, surroundings);
  if (token && username) throw new SettingsError(`The user of ${subject} has both a token and a password. Remove one.`);
  const cert = inlineOrFile('client-certificate', fields, surroundings);
  const key = cert && inlineOrFile('client-key', fields, surroundings);
  if (!exec || token || username || cert) return { token, login: username && `${username}:${password}`, cert, key };
  const config = extensions.find(({ name }) => name === execExtension)?.extension;
  return { exec: surroundings.plugin({ ...exec, config }) };
}

/** The file wins, and a token beside it stands in until it is first read. */
function tokenOf({ token, tokenFile }: Fields, surroundings: Surroundings): string | undefined {
  try {
    return (tokenFile && surroundings.read('tokenFile', tokenFile).trim()) || token?.trim();
  } catch (error) {
    if (token && !surroundings.hadTokenFile?.(tokenFile ?? '')) return token.trim();
    throw error;
  }
}
