import { LiveValue } from '../../../../lib/async/live.ts';
import type { ServerResponse } from 'node:http';

export interface Stored {
  apiVersion?: string;
  kind?: string;
  metadata: { name: string; namespace?: string; labels?: object; annotations?: Record<string, string> };
  spec?: object;
  status?: object;
}

interface Revision {
  type: string;
  workspace: string;
  /** For a bound kind, with `:<identity>` after it. */
  resource: string;
  object: Stored;
}

export type Selection = (revision: Revision) => boolean;

/** The objects of many workspaces with their whole history, under one counter. */
export class ScriptedShard {
  readonly #log: Revision[] = [];
  readonly #changed = new LiveValue(undefined);
  readonly #first: number;

  constructor(firstVersion: number) {
    this.#first = firstVersion;
  }

  write(type: 'ADDED' | 'MODIFIED' | 'DELETED', workspace: string, resource: string, given: Stored): void {
    const { name, annotations } = given.metadata;
    const resourceVersion = String(this.#first + this.#log.length + 1);
    const own = {
      uid: `${workspace}-${resource}-${name}`,
      annotations: { ...annotations, 'kcp.io/cluster': workspace },
    };
    const object = { ...given, metadata: { ...given.metadata, ...own, resourceVersion } };
    this.#log.push({ type, workspace, resource, object });
    this.#changed.set(undefined);
  }

  /** What exists at a version. */
  select(selection: Selection, version = Number.POSITIVE_INFINITY): Revision[] {
    const latest = new Map<string, Revision>();
    for (const each of this.#log.slice(0, version - this.#first).filter(selection))
      latest.set(`${each.workspace}/${each.resource}/${each.object.metadata.name}`, each);
    return [...latest.values()].filter(({ type }) => type !== 'DELETED');
  }

  list(selection: Selection, query: URLSearchParams): object {
    const start = query.get('continue') || `${query.get('resourceVersion') ?? this.#first + this.#log.length}-0`;
    const [version = 0, offset = 0] = start.split('-').map(Number);
    const all = this.select(selection, version).map(({ object }) => object);
    const end = offset + Number(query.get('limit') ?? all.length);
    const metadata = { resourceVersion: String(version), continue: end < all.length ? `${version}-${end}` : undefined };
    return { apiVersion: 'v1', kind: 'List', metadata, items: all.slice(offset, end) };
  }

  watch(selection: Selection, query: URLSearchParams, response: ServerResponse): void {
    let sent = Math.max(Number(query.get('resourceVersion')) - this.#first, 0);
    const catchUp = () => {
      for (const { type, object } of this.#log.slice(sent).filter(selection))
        response.write(`${JSON.stringify({ type, object })}\n`);
      sent = this.#log.length;
    };
    response.flushHeaders();
    response.once('close', this.#changed.subscribe(catchUp));
    catchUp();
  }
}
