import type { Worker } from 'node:cluster';

/**
 * Closes the connection that a worker was being handed when it died. Node's cluster module keeps it open and waits for
 * the worker's answer for ever, so its client would hang. Only the last one can be unanswered, and Node has closed
 * the others.
 */
export function closeLastHandoverAtExit({ process: child }: Worker): void {
  let handle: { close?: () => void } | undefined;
  const send = child.send.bind(child) as (...args: unknown[]) => boolean;
  child.send = (message: unknown, ...rest: unknown[]) => {
    if ((message as { act?: unknown }).act === 'newconn') handle = rest[0] as typeof handle;
    return send(message, ...rest);
  };
  child.once('close', () => handle?.close?.());
}
