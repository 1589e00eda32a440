/** One run of one way: a cold start with work waiting, and then steady writes. */
import pLimit from 'p-limit';
import { Lifetime, systemClock } from '../../../lib/async/clock.ts';
import { countConnections } from '../../real/connections.ts';
import { untilEnd } from '../../real/direct.ts';
import { atPace, type Pace } from '../../real/pace.ts';
import { whileRunning } from '../../real/programs.ts';
import { Customer, type Widget } from '../../real/widgets.ts';
import { cpuMicros, proportionalMegabytes } from '../../usage.ts';
import { type Stage, stopGateway, type Way } from './ways.ts';

export interface CpuSeconds {
  controllers: number;
  gateway: number;
  servers: number;
}

export interface Sample {
  syncSeconds: number;
  /** From when each write was due until a watch showed the status that answers it. */
  delaysMs: number[];
  /** Both count from the start of the processes. */
  cpuAtSync: CpuSeconds;
  cpuAtEnd: CpuSeconds;
  /** These are read at the end. `megabytes` is that of the controllers and the gateway. */
  megabytes: number;
  serverMegabytes: number;
  connections: number;
}

const patienceMs = 180_000;

export function takeSample(stage: Stage, way: Way, widgets: Widget[], pace: Pace): Promise<Sample> {
  const { bench, home, tenants, servers } = stage;
  const sampling = new Lifetime(untilEnd(bench)).endAfter(systemClock, patienceMs);
  return sampling.run(async () => {
    const customer = new Customer(sampling);
    await customer.watch(tenants);
    const waiting = await pLimit(10).map(widgets, (widget) => customer.recolour(widget));

    const serversBefore = cpuMicros(...servers);
    const startedAt = performance.now();
    const { controllers, gateway } = await way.start(stage);
    const gateways = gateway ? [gateway] : [];
    const programs = [...controllers, ...gateways];
    const cpuSoFar = (): CpuSeconds => ({
      controllers: cpuMicros(...controllers) / 1e6,
      gateway: cpuMicros(...gateways) / 1e6,
      servers: (cpuMicros(...servers) - serversBefore) / 1e6,
    });
    await whileRunning(programs, Promise.all(waiting.map(({ painted }) => painted)));
    const syncSeconds = (performance.now() - startedAt) / 1000;
    const cpuAtSync = cpuSoFar();

    const delaysMs = await whileRunning(programs, timeWrites(customer, widgets, pace));
    const urls = [home, ...tenants].map(({ url }) => url);
    const sample = {
      syncSeconds,
      delaysMs,
      cpuAtSync,
      cpuAtEnd: cpuSoFar(),
      megabytes: proportionalMegabytes(...programs),
      serverMegabytes: proportionalMegabytes(...servers),
      connections: countConnections(programs, urls),
    };

    await customer.check();
    await Promise.all(controllers.map((controller) => controller.kill()));
    if (gateway) await stopGateway(gateway);
    return sample;
  });
}

/** Goes round the Widgets. A write waits for the last one to its Widget, whose colour might otherwise never show. */
function timeWrites(customer: Customer, widgets: Widget[], pace: Pace): Promise<number[]> {
  const queues = widgets.map((widget) => ({ widget, inTurn: pLimit(1) }));
  return atPace(pace, async (turn) => {
    const { widget, inTurn } = queues[turn % queues.length] as (typeof queues)[number];
    const dueAt = performance.now();
    await inTurn(async () => (await customer.recolour(widget)).painted);
    return performance.now() - dueAt;
  });
}
