import { type DestinationStream, destination, type LevelWithSilent, type Logger, pino } from 'pino';

/** JSON lines, to standard output unless there is another `output`. */
export function createLog(level: LevelWithSilent, output?: DestinationStream): Logger {
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino({ level, base: null, timestamp, formatters }, output ?? (standardOutput ??= gathered(destination(1))));
}

let standardOutput: DestinationStream | undefined;

/** A pipe takes this much in one piece, so that the lines of several workers do not mix. */
const atomicBytes = 4096;
const longestWaitMs = 20;

/** Writes several lines at once, since a write costs more than its line. Only SIGKILL loses the ones that wait. */
function gathered(output: DestinationStream): DestinationStream {
  let [lines, size] = ['', 0];
  const flush = (): void => {
    if (size > 0) output.write(lines);
    [lines, size] = ['', 0];
  };
  const timer = setTimeout(flush, longestWaitMs).unref();
  process.on('exit', flush);
  return {
    write(line) {
      const bytes = Buffer.byteLength(line);
      if (size + bytes > atomicBytes) flush();
      if (size === 0) timer.refresh();
      lines += line;
      size += bytes;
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
