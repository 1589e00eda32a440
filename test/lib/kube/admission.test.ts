import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { readConversionReview } from '../../../lib/kube/admission.ts';

function read(count: number, signal = new AbortController().signal) {
  const request = { uid: '1', desiredAPIVersion: 'example.com/v2', objects: Array.from({ length: count }, () => ({})) };
  const body = JsonNode.of({ apiVersion: 'apiextensions.k8s.io/v1', kind: 'ConversionReview', request });
  return readConversionReview(body, signal);
}

await t.test('a conversion review has at most 50,000 objects', async (t) => {
  t.equal((await read(50_000)).objects.length, 50_000);
  const message = 'A conversion review may have at most 50000 objects. List them in pages.';
  await t.rejects(read(50_001), { message, status: { code: 413 } });
});

await t.test('a long one lets other work run, and stops at its deadline', async (t) => {
  const deadline = new AbortController();
  setImmediate(() => deadline.abort(new Error('too late')));
  await t.rejects(read(1000, deadline.signal), { message: 'too late' });
});
