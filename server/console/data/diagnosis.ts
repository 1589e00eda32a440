import { StatusError } from '../../../lib/kube/status.ts';
import { formatEndpoint } from '../../../workspaces/virtual/address.ts';
import { cut, displayName } from '../text.ts';
import { openExport } from './exports.ts';
import type { Diagnosis, Finding } from './shapes.ts';
import type { Visit } from './visit.ts';

/** The doctor asks every member several things, and here it does that in the gateway's own process. */
const maxTenants = 1000;
const maxFindings = 200;
const maxTextLength = 2000;

/** These say only what is in the export and in one tenant's binding. Others may name any workspace or server. */
const codesOfBindings = ['binding-not-ready', 'claim-not-accepted'];

/** The doctor's findings for the export that the query names. */
export async function diagnose(visit: Visit, query: URLSearchParams): Promise<Diagnosis> {
  const virtualWorkspace = await openExport(visit, query);
  if ([...virtualWorkspace.allMembers.values()].length > maxTenants)
    throw new StatusError(413, `The doctor runs here only for exports with at most ${maxTenants} tenants.`);
  const all = await visit.services.lookups.diagnose(formatEndpoint(virtualWorkspace.endpoint));
  const visible = new Set(virtualWorkspace.members().map(displayName));
  const findings = visit.isOperator ? all : narrowed(all, visible, virtualWorkspace.home.name);
  return {
    at: visit.services.clock.now(),
    findings: findings.slice(0, maxFindings).map(({ code, workspace, object, cause, fix, snippet }) => ({
      code,
      workspace,
      object: cut(object, maxTextLength),
      cause: cut(cause, maxTextLength),
      fix,
      snippet,
    })),
    omitted: Math.max(findings.length - maxFindings, 0),
    isNarrowed: !visit.isOperator,
  };
}

/** Where another finding is about a tenant or home, its text is withheld. Leaving it out would read as an all-clear. */
export function narrowed(all: readonly Finding[], tenants: ReadonlySet<string>, home: string): Finding[] {
  const isShown = ({ code, workspace }: Finding): boolean => codesOfBindings.includes(code) && tenants.has(workspace);
  const others = all.filter(({ code }) => !codesOfBindings.includes(code)).map(({ workspace }) => workspace);
  const withheld = [...new Set(others)].filter((workspace) => tenants.has(workspace) || workspace === home);
  return [
    ...all.filter(isShown),
    ...withheld.map((workspace) => ({
      code: 'withheld',
      workspace,
      object: 'Something else',
      cause: 'The doctor could not check this workspace, or found a fault there that this token may not read.',
      fix: "Ask the gateway's operator to run the doctor.",
    })),
  ];
}
