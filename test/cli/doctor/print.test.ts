import { execFileSync } from 'node:child_process';
import t from 'tap';
import { asJson, asText } from '../../../cli/doctor/print.ts';
import type { Finding, Report } from '../../../cli/doctor/report.ts';
import { shellQuote } from '../../../cli/doctor/wording.ts';

const empty: Report = { backend: 'fleet', checked: [], findings: [], notes: [], flat: [] };

t.test('a fault that workspaces share is printed once, wrapped but for its command', async (t) => {
  const finding: Omit<Finding, 'workspace'> = {
    code: 'binding-not-ready',
    object: 'APIBinding widgets',
    cause: 'Not all of its kinds are served there.',
    fix: 'Run there:',
    snippet: 'kubectl describe apibinding widgets',
  };
  const findings = ['alpha', 'beta'].map((workspace) => ({ ...finding, workspace }));
  t.same(asText({ ...empty, findings }, 40).split('\n'), [
    '[binding-not-ready] APIBinding widgets',
    '  In:    alpha, beta',
    '  Cause: Not all of its kinds are served',
    '         there.',
    '  Fix:   Run there:',
    '           kubectl describe apibinding widgets',
    '',
    '2 findings in 2 workspaces. Nothing was changed.',
    '',
  ]);
});

t.test("a tenant's text reaches the terminal as text, and starts no line", async (t) => {
  const text = 'a\u001b[2J\u009b\r\u0007\u007f\u202e\u2028\u{e0041}\nNo findings.';
  const report: Report = {
    backend: 'kcp',
    checked: [{ path: text, members: [text] }],
    findings: [{ code: 'check-failed', workspace: text, object: text, cause: text, fix: text, snippet: text }],
    notes: [{ workspace: text, text }],
    flat: [
      {
        resource: text,
        servedFrom: 'both',
        translated: [],
        undeclared: [{ path: text, looksLike: text }],
        freeForm: [text],
      },
    ],
  };
  for (const printed of [asText(report, 80), asJson(report)]) {
    t.match(printed, /^[ -~\n]+$/);
    t.notMatch(printed, /^No findings/m);
  }
  t.same(JSON.parse(asJson(report)), report, 'JSON loses none of it');
});

t.test('a word in a suggested command means only itself to a shell', async (t) => {
  for (const word of ['plain.name', "it's", 'a b', '$HOME', '*', '']) {
    t.equal(execFileSync('sh', ['-c', `printf '[%s]' ${shellQuote(word)}`]).toString(), `[${word}]`);
  }
});
