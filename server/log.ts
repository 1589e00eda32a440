import { type DestinationStream, destination, type LevelWithSilent, type Logger, pino, stdTimeFunctions } from 'pino';

/** JSON lines, to standard output unless there is another `output`. */
export function createLog(level: LevelWithSilent, output?: DestinationStream): Logger {
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino({ level, base: null, timestamp: stdTimeFunctions.isoTime, formatters }, output ?? standardOutput());
}

let shared: ReturnType<typeof destination> | undefined;

/** Writes several lines at once, since a write costs more than its line. Only SIGKILL loses the ones that wait. */
function standardOutput(): DestinationStream {
  if (!shared) {
    shared = destination({ dest: 1, sync: true, minLength: 4096, periodicFlush: 20 });
    process.on('exit', () => shared?.flushSync());
  }
  return shared;
}
