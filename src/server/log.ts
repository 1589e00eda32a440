import { type DestinationStream, type LevelWithSilent, type Logger, pino } from 'pino';

/** JSON lines, to standard output unless there is a `destination`. */
export function createLog(level: LevelWithSilent, destination?: DestinationStream): Logger {
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    destination,
  );
}
