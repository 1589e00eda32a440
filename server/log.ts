import { type DestinationStream, destination, type LevelWithSilent, type Logger, pino } from 'pino';

/** JSON lines, to standard output unless there is another `output`. */
export function createLog(level: LevelWithSilent, output?: DestinationStream): Logger {
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino(
    { level, base: null, timestamp, formatters },
    output ?? (standardOutput ??= buffered(destination({ dest: 1, sync: true }))),
  );
}

let standardOutput: DestinationStream | undefined;

const mostCharacters = 32 * 1024;
const longestWaitMs = 20;

/**
 * Writes several lines at once, since a write costs more than its line. Only SIGKILL loses the ones that wait. With
 * pino's own buffering and timestamps in place of this and `timestamp`, a profile shows a GET taking about 5% more CPU.
 */
function buffered(output: DestinationStream): DestinationStream {
  let lines = '';
  const flush = (): void => {
    if (lines) output.write(lines);
    lines = '';
  };
  const timer = setTimeout(flush, longestWaitMs).unref();
  process.on('exit', flush);
  return {
    write(line) {
      if (!lines) timer.refresh();
      lines += line;
      if (lines.length >= mostCharacters) flush();
    },
  };
}

let second = { start: 0, text: '' };

/** ISO 8601. Formatting a date is slow, so it is done once a second. */
function timestamp(): string {
  const now = Date.now();
  const start = now - (now % 1000);
  if (start !== second.start) second = { start, text: new Date(start).toISOString().slice(0, -4) };
  return `,"time":"${second.text}${String(now - start).padStart(3, '0')}Z"`;
}
