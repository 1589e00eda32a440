import fc from 'fast-check';
import { Counter, Histogram, Registry } from 'prom-client';
import t from 'tap';
import { Metrics } from '../../server/metrics/metrics.ts';

const buckets = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

const request = fc.record({
  endpoint: fc.constantFrom('root', 'apiexport'),
  view: fc.constantFrom('flat', 'none'),
  verb: fc.constantFrom('get', 'watch'),
  code: fc.constantFrom(200, 404, 503),
  ms: fc.oneof(fc.constantFrom(0, ...buckets.map((seconds) => seconds * 1000)), fc.nat(20_000)),
});

await t.test(
  'every scrape has the released request counter and histogram, with their labels and buckets',
  async (t) => {
    const property = fc.asyncProperty(fc.array(fc.array(request, { maxLength: 40 })), async (betweenScrapes) => {
      const [metrics, plain] = [new Metrics(), new Registry()];
      const counter = new Counter({
        name: 'wildgate_requests_total',
        help: 'Requests, by how they were answered.',
        labelNames: ['endpoint', 'view', 'verb', 'code'],
        registers: [plain],
      });
      const histogram = new Histogram({
        name: 'wildgate_request_duration_seconds',
        help: 'The time until an answer began.',
        labelNames: ['endpoint', 'view', 'verb'],
        buckets,
        registers: [plain],
      });
      for (const requests of betweenScrapes) {
        for (const { endpoint, view, verb, code, ms } of requests) {
          const address = { endpoint: { type: endpoint }, view: view === 'none' ? undefined : { type: view } };
          metrics.answered({ address, operation: { type: 'resource', request: { verb } } }, code, ms);
          counter.inc({ endpoint, view, verb, code });
          histogram.observe({ endpoint, view, verb }, ms / 1000);
        }
        const { text } = await metrics.render({ streams: [], virtualWorkspaces: [] });
        if (!text.startsWith(await plain.metrics())) return false;
      }
      return true;
    });
    await t.resolves(fc.assert(property, { seed: 1 }));
  },
);
