/** The schema of the config's `traffic` key: rate limits, breakers and injected faults. */
import { z } from 'zod';

const names = (description: string) => z.array(z.string()).min(1).optional().describe(description);
const verbs = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'] as const;

const rule = {
  name: z
    .string()
    .regex(/^[\w.-]{1,63}$/, 'expected letters, digits, dots and dashes')
    .describe('What refusals, logs and metrics call the rule.'),
  match: z
    .strictObject({
      callers: names('Names of users, or wildgate:token:<name>. A * at the end stands for the rest.'),
      workspaces: names('Ids or paths. A * at the end stands for the rest.'),
      groups: names('API groups. The core group is "".'),
      resources: names(
        'Such as pods, which takes in its subresources, or pods/exec. Leases match only when named here.',
      ),
      verbs: z.array(z.enum(verbs)).min(1).optional().describe("Kubernetes' verbs."),
    })
    .default({})
    .describe('The requests that it applies to. Each key that is given must hold.'),
};

const per = z
  .array(z.enum(['caller', 'workspace', 'resource']))
  .default(['caller', 'workspace'])
  .describe('What has a count of its own. With [] all matching requests share one.');

const limit = z.strictObject({
  ...rule,
  per,
  perSecond: z.number().positive().describe('The steady rate.'),
  burst: z.number().int().positive().optional().describe("The most at once. By default one second's worth."),
});

const breaker = z.strictObject({
  ...rule,
  per,
  requests: z
    .number()
    .int()
    .positive()
    .max(100_000)
    .describe('How many may pass within the window. The next one trips it.'),
  windowSeconds: z.number().positive().default(60).describe('The length of that window.'),
  recoverSeconds: z.number().positive().optional().describe('How long it stays open. Without it, until it is reset.'),
  reset: z.number().int().optional().describe('Change this number to close the breaker by hand, on every replica.'),
});

const fault = z
  .strictObject({
    ...rule,
    percent: z.number().min(0).max(100).default(100).describe('The share of matching requests that get the fault.'),
    delayMs: z.number().int().positive().max(600_000).optional().describe('How long they are held.'),
    status: z
      .number()
      .int()
      .min(400)
      .max(599)
      .optional()
      .describe('The code that they are answered with, in place of being sent.'),
  })
  .refine(({ delayMs, status }) => delayMs !== undefined || status !== undefined, 'expected delayMs, status or both');

const ruleList = <T extends z.ZodType<{ name: string }>>(each: T, description: string) =>
  z
    .array(each)
    .refine(
      (rules) => new Set(rules.map(({ name }) => name)).size === rules.length,
      'expected each rule to have a name of its own',
    )
    .default([])
    .describe(description);

export const trafficSchema = z.strictObject({
  limits: ruleList(limit, 'Token buckets.'),
  breakers: ruleList(breaker, 'Breakers, which refuse all matching requests once there have been too many.'),
  faults: ruleList(fault, 'Delays and errors to inject, for testing a controller.'),
});

export type TrafficRules = z.output<typeof trafficSchema>;
export type Limit = TrafficRules['limits'][number];
export type Breaker = TrafficRules['breakers'][number];
export type Fault = TrafficRules['faults'][number];
