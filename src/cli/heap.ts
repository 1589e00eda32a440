import { setFlagsFromString } from 'node:v8';

/**
 * Once objects from some line of code have lived long, as the first pages of a list do, V8 makes all later ones in its old
 * generation. There they keep whole pages alive long after they were sent: a long list then takes twice the memory.
 * It holds for the whole process, so the commands ask for it and `createGateway` does not.
 */
export function tuneHeap(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}
