import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { type Diagnosis, doctorPath } from '../data/shapes.ts';
import { counted } from './format.ts';
import { Badge, Prose, Time } from './parts.tsx';
import { ask, messageOf } from './updates.ts';

type State = { phase: 'idle' | 'asking' } | { phase: 'done'; diagnosis: Diagnosis } | { phase: 'failed'; why: string };

/** The doctor asks every tenant's server, so it runs only on a click. */
export function Doctor({ path }: { path: string }): VNode {
  const [state, setState] = useState<State>({ phase: 'idle' });
  function run(): void {
    if (state.phase === 'asking') return;
    setState({ phase: 'asking' });
    ask<Diagnosis>(doctorPath, { path }).then(
      (diagnosis) => setState({ phase: 'done', diagnosis }),
      (error: unknown) => setState({ phase: 'failed', why: messageOf(error) }),
    );
  }
  const command = <code>wildgate doctor {path}</code>;
  const diagnosis = state.phase === 'done' ? state.diagnosis : undefined;
  return (
    <>
      <div class="action">
        <button type="button" class="primary" aria-disabled={state.phase === 'asking'} onClick={run}>
          Ask the doctor
        </button>
        <span role="status">
          {state.phase === 'asking' && 'Checking the export and its tenants…'}
          {state.phase === 'failed' && (
            <>
              {state.why} Run {command} for the findings.
            </>
          )}
          {diagnosis && (
            <>
              {diagnosis.findings.length > 0
                ? counted(diagnosis.findings.length + diagnosis.omitted, 'finding')
                : 'No findings'}
              {diagnosis.isNarrowed && ' for your tenants'} at <Time at={diagnosis.at} />.
              {(diagnosis.isNarrowed || diagnosis.omitted > 0) && <> An operator gets them all from {command}.</>}
            </>
          )}
        </span>
      </div>
      {diagnosis?.findings.map(({ code, workspace, object, cause, fix, snippet }) => (
        <article class="entry">
          <h3>
            <Badge tone="warn">{code}</Badge> {object} in {workspace}
          </h3>
          <p>
            <Prose text={cause} />
          </p>
          <p class="fix">
            <b>Fix:</b> <Prose text={fix} />
          </p>
          {snippet && <pre>{snippet}</pre>}
        </article>
      ))}
    </>
  );
}
