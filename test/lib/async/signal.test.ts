import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { nativeSignal, Signal } from '../../../lib/async/signal.ts';
import { seeded } from '../kube/checks.ts';

type Step = ['add' | 'remove' | 'abort', number];

/** All that can be seen of the steps. Listener 0 removes listener 1, and listener 2 aborts again. */
function traceOf(steps: Step[], signal: AbortSignal, abort: (reason: unknown) => void): unknown[] {
  const trace: unknown[] = [];
  const listeners = [0, 1, 2, 3].map((number) => () => {
    trace.push(['told', number, signal.aborted, signal.reason]);
    if (number === 0) signal.removeEventListener('abort', listeners[1]!);
    if (number === 2) abort('again');
  });
  for (const [action, number] of steps) {
    if (action === 'abort') abort(`reason ${number}`);
    else signal[`${action}EventListener`]('abort', listeners[number]!);
    try {
      signal.throwIfAborted();
    } catch (reason) {
      trace.push(['thrown', reason]);
    }
  }
  return trace;
}

await t.test("a Signal does what Node's own does", async (t) => {
  const steps = fc.array(fc.tuple(fc.constantFrom('add', 'add', 'remove', 'abort'), fc.nat(3)));
  const property = fc.property(steps, (each) => {
    const [ours, theirs] = [new Signal(), new AbortController()];
    return isDeepStrictEqual(
      traceOf(each, ours, (reason) => ours.abort(reason)),
      traceOf(each, theirs.signal, (reason) => theirs.abort(reason)),
    );
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test("Node's functions obey it, as it is or made native", async (t) => {
  const signal = new Signal();
  const native = AbortSignal.any([nativeSignal(signal)]);
  const waiting = delay(60_000, undefined, { signal });
  signal.abort('enough');
  await t.rejects(waiting, { name: 'AbortError', cause: 'enough' });
  t.strictSame([native.reason, nativeSignal(signal).reason], ['enough', 'enough']);
});
