/** All that the package exports. */
import * as server from './server/gateway.ts';
import type { Config } from './config/schema.ts';

export type { KubeconfigObject } from './config/kubeconfig-object.ts';
export type { Config } from './config/schema.ts';
export { SettingsError } from './config/settings-error.ts';
export type { ClientOptions } from './server/client-config.ts';
export type { Gateway } from './server/gateway.ts';

export interface GatewayOptions {
  /** Gets the JSON log lines, in place of standard output. */
  logs?: { write(line: string): void };
}

/**
 * Starts a gateway, and resolves once it listens. `config` has the keys of the config file, and no variable overrides it.
 * Its `kubeconfig` is a path, or the parsed content of such a file.
 * A mistake in it rejects with a `SettingsError`, whose message says how to mend it.
 */
export function createGateway(config: Config, { logs }: GatewayOptions = {}): Promise<server.Gateway> {
  return server.createGateway(config, { logs });
}
