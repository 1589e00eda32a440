/** Items as the bytes of a list, a Table or a watch event, in the form that the client asked for. */
import { JsonNode, type JsonParts, type ReadonlyJson } from '../lib/codec/json.ts';
import type { Form } from '../lib/kube/accept.ts';
import { type Change, type Column, type Item, metaText, type Row } from '../lib/kube/item.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import { type ApiRequest, apiVersionOf } from '../lib/kube/resource.ts';

/** An object's JSON without its braces. */
const jsonFields = (value: object): string => JSON.stringify(value).slice(1, -1);

function typeOf(kind: Kind, form: Form): { kind: string; apiVersion: string } {
  return form.as === 'object'
    ? { kind: kind.kind, apiVersion: apiVersionOf(kind) }
    : { kind: form.as, apiVersion: `meta.k8s.io/${form.version}` };
}

/** Whether a Table's rows go without their objects. The gateway still reads those, for their workspace and labels. */
export const hidesObjects = ({ query }: ApiRequest): boolean => query.get('includeObject') === 'None';

/** Workspaces may print different columns. The first row's are the Table's, and other rows are fitted to them by name. */
class Columns {
  definitions: readonly Column[] | undefined;
  readonly #hidesObjects: boolean;

  constructor(hidesObjects: boolean) {
    this.#hidesObjects = hidesObjects;
  }

  row({ object, row }: Item): JsonParts {
    return [
      `{"cells":${JSON.stringify(row ? this.#fit(row) : [])},"object":`,
      this.#hidesObjects ? 'null' : object,
      '}',
    ];
  }

  #fit({ columns, cells }: Row): unknown[] {
    this.definitions ??= columns;
    return this.definitions.map(
      ({ name }, index) =>
        cells[columns[index]?.name === name ? index : columns.findIndex((own) => own.name === name)] ?? null,
    );
  }
}

/** Writes a list's metadata after its items, because the cursor and the columns are known only then. */
export class ListRenderer {
  readonly #kind: Kind;
  readonly #form: Form;
  readonly #columns: Columns;
  #count = 0;

  constructor(kind: Kind, form: Form, hidesObjects = false) {
    this.#columns = new Columns(hidesObjects);
    this.#kind = kind;
    this.#form = form;
  }

  start(listKind: string | undefined): Buffer {
    const type = typeOf(this.#kind, this.#form);
    if (this.#form.as === 'Table') return Buffer.from(`{${jsonFields(type)},"rows":[`);
    return Buffer.from(`{${jsonFields({ ...type, kind: listKind ?? `${type.kind}List` })},"items":[`);
  }

  items(items: readonly Item[]): Buffer {
    const parts: (ReadonlyJson | string)[] = [];
    for (const item of items) {
      if (this.#count++ > 0) parts.push(',');
      if (this.#form.as === 'Table') parts.push(...this.#columns.row(item));
      else parts.push(item.object);
    }
    return JsonNode.join(parts);
  }

  end(
    metadata: { resourceVersion: string; continue?: string; remainingItemCount?: number },
    columnsIfEmpty: readonly Column[] = [],
  ): Buffer {
    const columnDefinitions = this.#form.as === 'Table' ? (this.#columns.definitions ?? columnsIfEmpty) : undefined;
    return Buffer.from(`],${jsonFields({ columnDefinitions, metadata })}}\n`);
  }
}

const eventStarts = {
  ADDED: '{"type":"ADDED","object":',
  MODIFIED: '{"type":"MODIFIED","object":',
  DELETED: '{"type":"DELETED","object":',
};

export class EventRenderer {
  readonly #type: { kind: string; apiVersion: string };
  readonly #columns: Columns;

  constructor(kind: Kind, form: Form, hidesObjects = false) {
    this.#columns = new Columns(hidesObjects);
    this.#type = typeOf(kind, form);
  }

  change(type: Change['type'], item: Item): JsonParts {
    const start = eventStarts[type];
    if (item.row) return [start, ...tableOf(item, this.#type, this.#columns), '}\n'];
    if (item.isTyped || item.object.get('kind')) return [start, item.object, '}\n'];
    // The items of a built-in kind's list come without their type, which an event must have.
    const typed = item.object.copy();
    for (const [key, value] of Object.entries(this.#type)) typed.set(key, value);
    return [start, typed, '}\n'];
  }

  bookmark(resourceVersion: string, annotations?: Record<string, string>): JsonParts {
    const rows = this.#type.kind === 'Table' && this.#type.apiVersion.startsWith('meta.k8s.io/') ? [] : undefined;
    return eventOf('BOOKMARK', { ...this.#type, metadata: { resourceVersion, annotations }, rows });
  }
}

export const eventOf = (type: 'BOOKMARK' | 'ERROR', object: object): JsonParts => [
  `${JSON.stringify({ type, object })}\n`,
];

function tableOf(item: Item, type: object, columns: Columns): JsonParts {
  const row = columns.row(item);
  const metadata = { resourceVersion: metaText(item.object, 'resourceVersion') };
  return [`{${jsonFields({ ...type, metadata, columnDefinitions: columns.definitions })},"rows":[`, ...row, ']}'];
}

export function renderObject(item: Item, form: Form, request: ApiRequest): Buffer {
  if (!item.row || form.as !== 'Table') return item.object.bytes();
  return JsonNode.join(
    tableOf(item, { kind: form.as, apiVersion: `meta.k8s.io/${form.version}` }, new Columns(hidesObjects(request))),
  );
}
