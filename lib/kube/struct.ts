import type { JsonNode, ReadonlyJson } from '../codec/json.ts';

/** A field of a Kubernetes type, by its JSON name and its protobuf number. */
export type Field = readonly [name: string, number: number];

/** A Kubernetes object or a part of one, edited in place and alike whether it came as JSON or as protobuf. */
export interface Struct {
  text(field: Field): string | undefined;
  setText(field: Field, value: string): void;
  child(field: Field): Struct | undefined;
  /** The child, made if it is missing. */
  ensure(field: Field): Struct;
  /** The elements of a list of structs. */
  children(field: Field): Struct[];
  /** The entries of a string map, such as labels. */
  entries(field: Field): Record<string, string>;
  /** Sets one entry of a string map, or removes it. */
  setEntry(field: Field, key: string, value: string | undefined): void;
  /** Edits each value of a string map. */
  mapEntries(field: Field, edit: (value: string, key: string) => string): void;
  /** Edits each element of a list of strings. */
  mapTexts(field: Field, edit: (value: string) => string): void;
}

export const jsonStruct = (node: JsonNode): Struct => new JsonStruct(node);

class JsonStruct implements Struct {
  readonly #node: JsonNode;

  constructor(node: JsonNode) {
    this.#node = node;
  }

  text([name]: Field): string | undefined {
    return this.#node.get(name)?.text();
  }

  setText([name]: Field, value: string): void {
    this.#node.set(name, value);
  }

  child([name]: Field): Struct | undefined {
    const child = this.#node.get(name);
    return child?.isObject ? jsonStruct(child) : undefined;
  }

  ensure([name]: Field): Struct {
    return jsonStruct(this.#node.ensure(name));
  }

  children([name]: Field): Struct[] {
    return (this.#node.get(name)?.items() ?? []).filter((item) => item.isObject).map(jsonStruct);
  }

  entries([name]: Field): Record<string, string> {
    return stringMap(this.#node.get(name));
  }

  setEntry([name]: Field, key: string, value: string | undefined): void {
    if (value === undefined) this.#node.get(name)?.remove(key);
    else this.#node.ensure(name).set(key, value);
  }

  mapEntries([name]: Field, edit: (value: string, key: string) => string): void {
    for (const [key, value] of this.#node.get(name)?.entries() ?? []) editText(value, (text) => edit(text, key));
  }

  mapTexts([name]: Field, edit: (value: string) => string): void {
    for (const item of this.#node.get(name)?.items() ?? []) editText(item, edit);
  }
}

/** A value that is no string, or that does not change, keeps its bytes. */
function editText(node: JsonNode, edit: (text: string) => string): void {
  const text = node.text();
  const edited = text && edit(text);
  if (edited !== text) node.replace(edited);
}

/** The members of an object whose values are strings. */
export function stringMap(node: ReadonlyJson | undefined): Record<string, string> {
  const map = Object.create(null) as Record<string, string>;
  for (const [key, value] of node?.entries() ?? []) {
    const text = value.text();
    if (text !== undefined) map[key] = text;
  }
  return map;
}

export const metadata: Field = ['metadata', 1];

export const objectMeta = {
  name: ['name', 1],
  generateName: ['generateName', 2],
  namespace: ['namespace', 3],
  uid: ['uid', 5],
  resourceVersion: ['resourceVersion', 6],
  labels: ['labels', 11],
  annotations: ['annotations', 12],
  ownerReferences: ['ownerReferences', 13],
} as const satisfies Record<string, Field>;

export const ownerReference = {
  kind: ['kind', 1],
  name: ['name', 3],
  uid: ['uid', 4],
  apiVersion: ['apiVersion', 5],
} as const satisfies Record<string, Field>;

export const objectReference = {
  kind: ['kind', 1],
  namespace: ['namespace', 2],
  name: ['name', 3],
  uid: ['uid', 4],
  apiVersion: ['apiVersion', 5],
} as const satisfies Record<string, Field>;

export const deleteOptions = {
  preconditions: ['preconditions', 2],
  uid: ['uid', 1],
  resourceVersion: ['resourceVersion', 2],
} as const satisfies Record<string, Field>;

/** The field that says what an Event of this API group is about. */
export const eventSubject = (group: string): Field => (group ? ['regarding', 8] : ['involvedObject', 2]);
