/** The part of pino that the layers below the server use. */
export type Log = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** For commands that report problems in their own output. */
export const silentLog: Log = { debug() {}, info() {}, warn() {}, error() {} };
