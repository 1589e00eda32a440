/** Formats a report as text or JSON. Tenants control much of its content, so both forms escape control characters. */
import type { Finding, FlatResource, Report } from './report.ts';
import { formatList, pluralize } from './wording.ts';

/** Characters that control a terminal, or that reorder or hide text. */
const unprintable = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

const escaped = (character: string): string =>
  character
    .split('')
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .join('');

const printable = (lines: readonly string[]): string =>
  lines.map((line) => `${line.replace(unprintable, escaped)}\n`).join('');

export const asJson = (report: Report): string => printable(JSON.stringify(report, undefined, 2).split('\n'));

export function asText(report: Report, width: number): string {
  const { backend, checked, findings, notes, flat } = report;
  const sections = [
    checked.length === 0
      ? []
      : [
          `Checked on ${backend === 'kcp' ? 'kcp' : 'a fleet'}:`,
          ...columns(
            checked.map(({ path, members }) => [path, members.length > 0 ? formatList(members) : 'no members found']),
            '  ',
          ),
        ],
    ...flat.map(flatLines),
    flat.some(({ undeclared }) => undeclared.length > 0)
      ? wrapped(
          '',
          'Declare each field that is a reference under flat.references in the config file, and any other with resolve: ignore.',
          width,
        )
      : [],
    notes.length === 0
      ? []
      : [
          'Notes:',
          ...groupByWorkspaces(notes).flatMap(({ text, workspaces }) =>
            wrapped('  - ', `${formatList(workspaces)}: ${text}`, width),
          ),
        ],
    ...groupByWorkspaces(findings).map((finding) => findingLines(finding, width)),
    [summary(findings)],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map(printable)
    .join('\n');
}

/** Merges entries that differ only in their workspace. */
function groupByWorkspaces<T extends { workspace: string }>(entries: readonly T[]): (T & { workspaces: string[] })[] {
  const groups = new Map<string, T & { workspaces: string[] }>();
  for (const entry of entries) {
    const key = JSON.stringify({ ...entry, workspace: undefined });
    if (!groups.get(key)?.workspaces.push(entry.workspace))
      groups.set(key, { ...entry, workspaces: [entry.workspace] });
  }
  return [...groups.values()];
}

const findingLines = (
  { code, workspaces, object, cause, fix, snippet }: Finding & { workspaces: string[] },
  width: number,
): string[] => [
  `[${code}] ${object}`,
  ...wrapped('  In:    ', workspaces.join(', '), width),
  ...wrapped('  Cause: ', cause, width),
  ...wrapped('  Fix:   ', fix, width),
  ...(snippet ? [`           ${snippet}`] : []),
];

function flatLines({ resource, servedFrom, translated, undeclared, freeForm }: FlatResource): string[] {
  const title = `Flat view of ${resource}`;
  if (servedFrom === 'home')
    return [`${title}: from home alone. Members' objects are left out, unless flat.placement says otherwise.`];
  const rows = [
    ...translated.map(({ path, as }) => ['translated', path, as]),
    ...undeclared.map(({ path, looksLike }) => ['undeclared', path, `looks like ${looksLike}`]),
    ...freeForm.map((path) => ['free-form', path, 'has no schema; the same rules apply inside']),
  ];
  const from = servedFrom === 'both' ? 'home and members' : 'members';
  return [
    `${title}, from ${from}:`,
    ...(rows.length > 0 ? columns(rows, '  ') : ['  only its metadata is translated']),
  ];
}

function summary(findings: readonly Finding[]): string {
  if (findings.length === 0) return 'No findings.';
  const workspaces = new Set(findings.map(({ workspace }) => workspace));
  return `${pluralize(findings.length, 'finding')} in ${pluralize(workspaces.size, 'workspace')}. Nothing was changed.`;
}

/** Aligns rows in columns. Padding is capped, so that one very long cell does not widen every row. */
function columns(rows: readonly string[][], indent: string): string[] {
  const widthOf = (column: number): number =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0);
  const widths = (rows[0] ?? []).map((_, column) => Math.min(widthOf(column), 60));
  return rows.map(
    (row) =>
      indent +
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
  );
}

function wrapped(label: string, text: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of text.split(/[ \n]+/)) {
    const last = lines.at(-1);
    if (last !== undefined && label.length + last.length + word.length < width)
      lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines.map((line, index) => (index === 0 ? label : ' '.repeat(label.length)) + line);
}
