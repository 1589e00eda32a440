/** What `wildgate bind` prints. Standard output has the plan and the report, and standard error the progress line. */
import { createInterface } from 'node:readline';
import { SettingsError } from '../../config/settings-error.ts';
import { type ClaimLimit, claimLimitsOf } from '../../lib/kube/claim-limits.ts';
import { claimName, formatResourceSelector } from '../../lib/kube/claims.ts';
import type { APIExport, PermissionClaim } from '../../lib/kube/kcp-shapes.ts';
import { resourceName } from '../../lib/kube/resource.ts';
import { formatLabelSelector, requirementsOf } from '../../lib/kube/selectors.ts';
import { type MemberRbac, type PolicyRule, roleName } from './member-rbac.ts';
import type { Result } from './options.ts';

/** A provider writes much of this text, and must not be able to move the cursor over what the user is to read. */
const printable = (line: string): string => line.replace(/\p{Cc}/gu, ' ');

export const print = (lines: readonly string[]): void =>
  void process.stdout.write(lines.map((line) => `${printable(line).trimEnd()}\n`).join(''));

/** Indented rows of two columns. */
export function table(rows: readonly (readonly [string, string])[]): string[] {
  const width = rows.reduce((widest, [left]) => Math.max(widest, left.length), 0);
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`);
}

const onlyNamed = (names: readonly string[] | undefined): string => (names?.length ? `; only ${names.join(', ')}` : '');

function claimRow(claim: PermissionClaim): [string, string] {
  const labels = formatLabelSelector(requirementsOf(claim.defaultSelector ?? {}));
  const selected = claim.resourceSelector ? `; only ${formatResourceSelector(claim.resourceSelector)}` : '';
  const limits = onlyNamed(claim.resourceNames) + selected + (labels && `; only with the labels ${labels}`);
  return [claimName(claim), (claim.verbs ?? []).join(', ') + limits];
}

const limitRow = ({ verbs, namespaces, names }: ClaimLimit): [string, string] => [
  '',
  `  the provider limits itself to ${verbs.join(', ')}${namespaces ? ` in ${namespaces.join(', ')}` : ''}${onlyNamed(names)}`,
];

const ruleRows = ({ apiGroups = [], resources = [], nonResourceURLs = [], ...rule }: PolicyRule): [string, string][] =>
  [
    ...apiGroups.flatMap((group) => resources.map((resource) => claimName({ group, resource }))),
    ...nonResourceURLs,
  ].map((name) => [name, rule.verbs.join(', ') + onlyNamed(rule.resourceNames)]);

export function describeExport(fullName: string, apiExport: APIExport): string[] {
  const { resources = [], permissionClaims = [] } = apiExport.spec ?? {};
  const limits = claimLimitsOf(apiExport);
  return [
    `${fullName} adds ${resources.length > 0 ? 'these kinds:' : 'no kind.'}`,
    ...resources.map(({ group, name }) => `  ${resourceName({ group, resource: name })}`),
    permissionClaims.length > 0 ? 'Its provider claims, in each workspace:' : 'Its provider claims nothing else.',
    ...table(
      permissionClaims.flatMap((claim) => [claimRow(claim), ...(limits?.get(claimName(claim)) ?? []).map(limitRow)]),
    ),
  ];
}

export function describeRbac(exportName: string, rbac: MemberRbac | undefined): string[] {
  const role = `ClusterRole ${roleName(exportName)}`;
  if (!rbac) return [`It has no ${role}, so the gateway's account gets no rights in the workspaces from this command.`];
  const subjects = rbac.subjects.map(
    ({ kind, namespace, name }) => `${kind} ${namespace ? `${namespace}/` : ''}${name}`,
  );
  return [`${subjects.join(' and ')} gets the ${role} there:`, ...table(rbac.rules.flatMap(ruleRows))];
}

export const describeResults = (results: readonly Result[]): string[] =>
  table(
    results
      .toSorted((a, b) => a.workspace.localeCompare(b.workspace))
      .flatMap(({ workspace, outcome, notes }) => [
        [workspace, outcome] as const,
        ...notes.map((note) => ['', note] as const),
      ]),
  );

/** In a log, the line is repeated this often at most. */
const logEveryMs = 5000;

/** Runs `work` for all items at once, with a line that counts those that are done and names some that are not. */
export async function withProgress<T, U>(
  items: readonly T[],
  nameOf: (item: T) => string,
  work: (item: T) => Promise<U>,
): Promise<U[]> {
  const { stderr } = process;
  const waiting = new Set(items);
  function show(): void {
    const names = [...waiting].slice(0, 3).map(nameOf).join(', ') + (waiting.size > 3 ? ', ...' : '');
    const line = printable(`${items.length - waiting.size} of ${items.length} done; waiting for ${names}`);
    stderr.write(stderr.isTTY ? `\r\x1b[K${line.slice(0, (stderr.columns || 80) - 1)}` : `${line}\n`);
  }
  if (items.length > 0) show();
  const timer = setInterval(show, stderr.isTTY ? 200 : logEveryMs);
  try {
    return await Promise.all(items.map((item) => work(item).finally(() => waiting.delete(item))));
  } finally {
    clearInterval(timer);
    if (stderr.isTTY) stderr.write('\r\x1b[K');
  }
}

export async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY)
    throw new SettingsError('There is no terminal to ask at. Nothing is changed. To go on, add --yes.');
  const lines = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write(`${question} [y/N] `);
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return !answer.done && /^y(es)?$/i.test(answer.value.trim());
}
