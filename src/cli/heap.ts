import { setFlagsFromString } from 'node:v8';

/** These hold for the whole process, so the commands ask for them and `createGateway` does not. */
export function tuneHeap(): void {
  // Once objects from some line of code have lived long, as a list's first pages do, V8 would make all later ones in its
  // old generation. There they keep whole pages alive long after they were sent.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // On a large machine V8 would let the heap grow to four times what is in use.
  setFlagsFromString('--heap-growing-percent=25');
}
