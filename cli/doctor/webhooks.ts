/** Checks the admission and conversion webhooks that a controller's requests to a member depend on. */
import type { Crd } from '../../lib/kube/kcp-shapes.ts';
import { findKind, type Kind, kindKey } from '../../lib/kube/kinds.ts';
import { isReview, resourceName } from '../../lib/kube/resource.ts';
import { isBuiltIn } from '../../views/flat/built-in-kinds.ts';
import type { ExportedKind } from '../../workspaces/membership.ts';
import { checkAdmission } from './admission.ts';
import { type DoctorClient, ServerTimeout } from './client.ts';
import { sendDryRun } from './dry-run.ts';
import type { DiscoveredMember } from './kinds.ts';
import { crdOf, listCrds, type Schema, schemaOf } from './schema.ts';
import {
  admissionFailure,
  conversionFailure,
  reportAdmission,
  reportConversion,
  serviceProblem,
} from './webhook-failure.ts';

const maxKinds = 64;

/** Checks the webhooks that a workspace's webhook configurations and CRDs declare. */
export async function checkDeclaredWebhooks(member: DiscoveredMember): Promise<void> {
  const { client, kinds } = member;
  const crds = await listCrds(client);
  await client.check('admission webhooks', () => checkAdmission(member, crds));
  const converted = crds.filter(({ spec }) => spec.conversion?.strategy === 'Webhook' && spec.versions.length > 1);
  await client.check('conversion webhooks', () =>
    Promise.all(
      capped(client, converted).map((crd) =>
        checkConversion(
          client,
          crd,
          kinds.filter((kind) => crdOf([crd], kind)),
        ),
      ),
    ),
  );
}

/** Finds failing webhooks by dry runs on the granted kinds. It needs only the grant, which is all that kcp allows. */
export async function checkGrantedWrites(
  { client, kinds }: DiscoveredMember,
  exported: readonly ExportedKind[],
): Promise<void> {
  // An aggregated API server need not honour a dry run.
  const dryRunnable = kinds.filter((kind) => findKind(exported, kind) || (isBuiltIn(kind) && !isReview(kind)));
  const schemaFor = (kind: Kind) =>
    exported.find((other) => kindKey(other) === kindKey(kind))?.schema as Schema | undefined;
  await client.check('webhooks', () =>
    Promise.all(capped(client, dryRunnable).map((kind) => tryKind(client, kind, schemaFor(kind)))),
  );
}

async function checkConversion(client: DoctorClient, crd: Crd, versions: readonly Kind[]): Promise<void> {
  const [firstVersion] = versions;
  if (!firstVersion) return;
  const problem = await serviceProblem(client, crd.spec.conversion?.webhook?.clientConfig);
  if (problem) return reportConversion(client, firstVersion, problem);
  const results = await Promise.all(versions.map((kind) => tryKind(client, kind, schemaOf(crd, kind.version))));
  if (results.includes('unknown') && !results.includes('failed'))
    client.note(
      `The conversion webhook of ${resourceName(firstVersion)} is not proven to work: there is no object to convert.`,
    );
}

/** Reads one version of a kind and dry-runs writes to it, and reports any webhook that fails. */
async function tryKind(
  client: DoctorClient,
  kind: Kind,
  schema: Schema | undefined,
): Promise<'works' | 'failed' | 'unknown'> {
  const attempts = await Promise.allSettled([
    isBuiltIn(kind) ? undefined : client.first(kind),
    ...(['CREATE', 'UPDATE'] as const).map((operation) =>
      sendDryRun(client, { kind, operation, namespace: 'default', schema }),
    ),
  ]);
  const outcomes = attempts.map((attempt): unknown =>
    attempt.status === 'fulfilled' ? attempt.value : attempt.reason,
  );
  const timeout = outcomes.find((outcome) => outcome instanceof ServerTimeout);
  if (timeout) throw timeout;
  const admission = outcomes.map(admissionFailure).find(Boolean);
  const conversion = outcomes.map(conversionFailure).find(Boolean);
  if (admission) reportAdmission(client, admission, kind, admission.why);
  if (conversion) reportConversion(client, kind, conversion);
  if (conversion) return 'failed';
  const wasRead = attempts[0].status === 'fulfilled' && attempts[0].value !== undefined;
  return wasRead || outcomes.includes('passed') ? 'works' : 'unknown';
}

function capped<T>(client: DoctorClient, kinds: readonly T[]): T[] {
  if (kinds.length > maxKinds) client.note(`Only ${maxKinds} of ${kinds.length} kinds were tried for webhooks.`);
  return kinds.slice(0, maxKinds);
}
