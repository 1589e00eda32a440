import type { Authenticator } from '../auth/authenticator.ts';
import type { RouteServices } from '../routes/services.ts';
import type { Relay } from '../routes/webhooks/relay.ts';
import type { Health } from '../upstream/health.ts';
import type { Lookups } from './console/lookups.ts';
import type { Activity } from './console/record/activity.ts';
import type { GatewayLog } from './log.ts';
import type { Metrics } from './metrics/metrics.ts';
import type { OpenStreams } from './open-streams.ts';
import type { Traffic } from './traffic/rules.ts';

declare module 'fastify' {
  interface FastifyInstance {
    services: Services;
  }
}

/** The long-lived parts of a gateway, which all its requests share. */
export interface Services extends RouteServices {
  log: GatewayLog;
  authenticator: Authenticator;
  openStreams: OpenStreams;
  traffic: Traffic;
  health: Health;
  metrics: Metrics;
  activity: Activity;
  lookups: Lookups;
  /** Missing during a recording or a replay of kcp, which must hold only what the clients asked for. */
  relay: Relay | undefined;
}
