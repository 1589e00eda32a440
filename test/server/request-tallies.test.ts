import fc from 'fast-check';
import { Counter, Histogram, Registry } from 'prom-client';
import t from 'tap';
import { RequestTallies } from '../../server/metrics/request-tallies.ts';

const buckets = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

const request = fc.record({
  endpoint: fc.constantFrom('root', 'apiexport'),
  view: fc.constantFrom('flat', 'none'),
  verb: fc.constantFrom('get', 'watch'),
  code: fc.constantFrom(200, 404, 503),
  seconds: fc.oneof(
    fc.constantFrom(0, ...buckets),
    fc.nat(20_000).map((ms) => ms / 1000),
  ),
});

await t.test("every scrape has the text that prom-client's own counter and histogram give", async (t) => {
  const property = fc.asyncProperty(fc.array(fc.array(request, { maxLength: 40 })), async (betweenScrapes) => {
    const [fast, plain] = [new Registry(), new Registry()];
    const tallies = new RequestTallies(fast);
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
      for (const { endpoint, view, verb, code, seconds } of requests) {
        tallies.add(endpoint, view, verb, code, seconds);
        counter.inc({ endpoint, view, verb, code });
        histogram.observe({ endpoint, view, verb }, seconds);
      }
      if ((await fast.metrics()) !== (await plain.metrics())) return false;
    }
    return true;
  });
  await t.resolves(fc.assert(property, { seed: 1 }));
});
