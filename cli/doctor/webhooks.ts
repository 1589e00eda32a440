/** Webhooks that stand between a controller and a member's kinds. */
import type { Crd } from '../../lib/kube/kcp.ts';
import { isBuiltIn } from '../../views/flat/built-in-kinds.ts';
import { findKind, type Kind, kindKey } from '../../lib/kube/kinds.ts';
import { isReview, resourceName } from '../../lib/kube/resource.ts';
import type { ExportedKind } from '../../workspaces/membership.ts';
import { checkAdmission } from './admission.ts';
import type { Serving } from './kinds.ts';
import { crdOf, listCrds, type Schema, schemaOf } from './schema.ts';
import { runTrial } from './trial.ts';
import { Mute, type Visit } from './visit.ts';
import {
  admissionFailure,
  conversionFailure,
  reportAdmission,
  reportConversion,
  whyNoService,
} from './webhook-failure.ts';

const mostKinds = 64;

/** Goes by the webhook configurations and the CRDs of a workspace. */
export async function checkDeclaredWebhooks(member: Serving): Promise<void> {
  const { visit, kinds } = member;
  const crds = await listCrds(visit);
  await visit.check('admission webhooks', () => checkAdmission(member, crds));
  const converted = crds.filter(({ spec }) => spec.conversion?.strategy === 'Webhook' && spec.versions.length > 1);
  await visit.check('conversion webhooks', () =>
    Promise.all(
      capped(visit, converted).map((crd) =>
        checkConversion(
          visit,
          crd,
          kinds.filter((kind) => crdOf([crd], kind)),
        ),
      ),
    ),
  );
}

/** Tries what a member grants to an export. This needs no right beyond the grant, which on kcp is all that there is. */
export async function checkGrantedWrites({ visit, kinds }: Serving, exported: readonly ExportedKind[]): Promise<void> {
  // An aggregated API server need not honour a dry run.
  const triable = kinds.filter((kind) => findKind(exported, kind) || (isBuiltIn(kind) && !isReview(kind)));
  const schemaFor = (kind: Kind) =>
    exported.find((other) => kindKey(other) === kindKey(kind))?.schema as Schema | undefined;
  await visit.check('webhooks', () =>
    Promise.all(capped(visit, triable).map((kind) => tryKind(visit, kind, schemaFor(kind)))),
  );
}

async function checkConversion(visit: Visit, crd: Crd, versions: readonly Kind[]): Promise<void> {
  const [any] = versions;
  if (!any) return;
  const noService = await whyNoService(visit, crd.spec.conversion?.webhook?.clientConfig);
  if (noService) return reportConversion(visit, any, noService);
  const verdicts = await Promise.all(versions.map((kind) => tryKind(visit, kind, schemaOf(crd, kind.version))));
  if (verdicts.includes('unknown') && !verdicts.includes('failed'))
    visit.note(`The conversion webhook of ${resourceName(any)} is not proven to work: there is no object to convert.`);
}

/** Reads and writes one version of a kind, and reports the webhook that either runs into. */
async function tryKind(visit: Visit, kind: Kind, schema: Schema | undefined): Promise<'works' | 'failed' | 'unknown'> {
  const attempts = await Promise.allSettled([
    isBuiltIn(kind) ? undefined : visit.first(kind),
    ...(['CREATE', 'UPDATE'] as const).map((operation) =>
      runTrial(visit, { kind, operation, namespace: 'default', schema }),
    ),
  ]);
  const outcomes = attempts.map((attempt): unknown =>
    attempt.status === 'fulfilled' ? attempt.value : attempt.reason,
  );
  const mute = outcomes.find((outcome) => outcome instanceof Mute);
  if (mute) throw mute;
  const admission = outcomes.map(admissionFailure).find(Boolean);
  const conversion = outcomes.map(conversionFailure).find(Boolean);
  if (admission) reportAdmission(visit, admission, kind, admission.why);
  if (conversion) reportConversion(visit, kind, conversion);
  if (conversion) return 'failed';
  const wasRead = attempts[0].status === 'fulfilled' && attempts[0].value !== undefined;
  return wasRead || outcomes.includes('passed') ? 'works' : 'unknown';
}

function capped<T>(visit: Visit, kinds: readonly T[]): T[] {
  if (kinds.length > mostKinds) visit.note(`Only ${mostKinds} of ${kinds.length} kinds were tried for webhooks.`);
  return kinds.slice(0, mostKinds);
}
