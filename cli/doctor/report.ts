/** The doctor's report, in the shape that `--output json` prints. */
import type { Placement } from '../../views/flat/config.ts';

/**
 * The finding codes, which users' scripts rely on. Findings print in this order, as earlier ones often cause later
 * ones.
 */
export const codes = [
  'entry-broken',
  'inventory-unreadable',
  'unreachable',
  'certificate-untrusted',
  'not-ready',
  'credentials-rejected',
  'credentials-too-narrow',
  'not-found',
  'export-schema-missing',
  'export-slice-unusable',
  'export-unbound',
  'schema-drops-data',
  'binding-denied',
  'binding-not-ready',
  'claim-not-accepted',
  'claim-lacks-core-events',
  'claim-hidden',
  'initializer-stuck',
  'terminator-stuck',
  'deletion-stuck',
  'aggregated-api-down',
  'kind-conflict',
  'kind-missing',
  'version-missing',
  'flat-name-too-long',
  'webhooks-not-relayed',
  'webhook-source-invalid',
  'webhook-copy-stale',
  'relay-unreachable',
  'relay-refused',
  'relay-call-failed',
  'admission-webhook-unreachable',
  'conversion-webhook-unreachable',
  'check-failed',
] as const;

export type Code = (typeof codes)[number];

export interface Finding {
  code: Code;
  /** The workspace's path or id. A finding about a shard has the workspace of the export or the type. */
  workspace: string;
  object: string;
  cause: string;
  fix: string;
  /** What the fix says to run or to paste. */
  snippet?: string;
}

/** Information that is not a fault, and does not affect the exit code. */
export interface Note {
  workspace: string;
  text: string;
}

/** What the flat view does with one custom resource. */
export interface FlatResource {
  resource: string;
  servedFrom: Placement;
  translated: { path: string; as: string }[];
  /** Fields that look like references and are not translated. */
  undeclared: { path: string; looksLike: string }[];
  /** Fields without a schema, whose content cannot be told in advance. */
  freeForm: string[];
}

export interface Report {
  backend: 'kcp' | 'fleet';
  checked: { path: string; members: string[] }[];
  findings: Finding[];
  notes: Note[];
  flat: FlatResource[];
}

const byKey = <T>(entries: ReadonlyMap<string, T>): T[] =>
  [...entries].sort(([a], [b]) => a.localeCompare(b)).map(([, value]) => value);

/** Collects findings and notes. It drops duplicates, because several virtual workspaces can run into the same fault. */
export class ReportBuilder {
  readonly flat: FlatResource[] = [];
  readonly #checked = new Map<string, Report['checked'][number]>();
  readonly #findings = new Map<string, Finding>();
  readonly #notes = new Map<string, Note>();

  checked(path: string, members: readonly string[]): void {
    this.#checked.set(path, { path, members: members.toSorted() });
  }

  add(finding: Finding): void {
    const key = JSON.stringify([finding.code, finding.object, finding.workspace]);
    if (!this.#findings.has(key)) this.#findings.set(key, finding);
  }

  note(workspace: string, text: string): void {
    this.#notes.set(JSON.stringify([text, workspace]), { workspace, text });
  }

  build(backend: Report['backend']): Report {
    const findings = byKey(this.#findings).sort((a, b) => codes.indexOf(a.code) - codes.indexOf(b.code));
    return { backend, checked: byKey(this.#checked), findings, notes: byKey(this.#notes), flat: this.flat };
  }
}
