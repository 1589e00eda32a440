/** Translates the items of a list or a watch. One from the watch cache is translated once for all clients that see it alike. */
import type { Item } from '../lib/kube/item.ts';
import type { Kind, KindLookup } from '../lib/kube/kinds.ts';
import type { GroupResource, WorkspaceId } from '../lib/kube/resource.ts';
import { SharedItem } from '../lib/kube/shared-item.ts';
import { memoize, stringPool } from '../lib/memo.ts';
import type { Aliases } from './flat/aliases.ts';
import { translateOut } from './flat/outbound.ts';
import type { FlatRules } from './flat/rules.ts';
import type { FlatScope } from './flat/scope.ts';
import { toFlat } from './flat/translate.ts';
import type { FlatScopes, LiveScope } from './flat-scopes.ts';

/** The watch cache counts a fixed amount for each object beside its JSON, and a translation must fit into that. */
const maxEditBytes = 512;

/** So that the objects and the watches of one view share one string. */
const pooled = stringPool(10_000);

let lastNumber = 0;
const numberOf = memoize((_value: object) => ++lastNumber);

export class FlatItems {
  readonly #scopes: FlatScopes;
  readonly #kind: Kind;
  /** Names all that a translation depends on if it asks its scope nothing, as most do. */
  readonly #view: string;

  constructor(scopes: FlatScopes, kind: Kind) {
    const { rules, home, showsFullNames, lifecycle } = scopes.shared;
    this.#scopes = scopes;
    this.#kind = kind;
    const { group, resource, namespaced } = kind;
    this.#view = pooled([numberOf(rules), home, showsFullNames, lifecycle, group, resource, namespaced].join());
  }

  translate(item: Item): Item {
    if (item instanceof SharedItem) return item.recall(this.#view) ?? this.#translateShared(item);
    return translateOut(item, this.#kind, this.#scopes.forWorkspace(item.workspace));
  }

  #translateShared(item: SharedItem): Item {
    const { workspace, isTyped } = item;
    const scope = this.#scopes.forWorkspace(workspace);
    const known = item.isShown ? item.recall(this.#viewInState(scope)) : undefined;
    if (known) return known;

    const traced = new TracedScope(scope);
    const object = toFlat(item.object, { kind: this.#kind }, workspace, traced);
    const packed = traced.hasAskedOfCaller ? undefined : item.object.packEdits(object, maxEditBytes);
    if (packed) item.remember(traced.hasAsked ? this.#viewInState(scope) : this.#view, packed);
    return { workspace, object: packed ?? object, isTyped };
  }

  #viewInState(scope: LiveScope): string {
    return pooled([this.#view, ...scope.state().map(numberOf)].join());
  }
}

/** Notes whether a translation has asked anything whose answer can change. */
class TracedScope implements FlatScope {
  readonly rules: FlatRules;
  readonly home: WorkspaceId;
  readonly showsFullNames: boolean | undefined;
  readonly lifecycle: boolean;
  hasAsked = false;
  hasAskedOfCaller = false;
  readonly #scope: FlatScope;

  constructor(scope: FlatScope) {
    this.rules = scope.rules;
    this.home = scope.home;
    this.showsFullNames = scope.showsFullNames;
    this.lifecycle = scope.lifecycle;
    this.#scope = scope;
  }

  get aliases(): (() => Aliases) | undefined {
    return this.#ask().aliases;
  }

  isMember(id: WorkspaceId): boolean {
    this.hasAskedOfCaller = true;
    return this.#ask().isMember(id);
  }

  isKnown(id: WorkspaceId): boolean {
    return this.#ask().isKnown(id);
  }

  isExported(resource: GroupResource): boolean {
    return this.#ask().isExported(resource);
  }

  isClaimed(resource: GroupResource): boolean {
    return this.#ask().isClaimed(resource);
  }

  kindOf(group: string, kind: string): ReturnType<KindLookup> {
    return this.#ask().kindOf(group, kind);
  }

  #ask(): FlatScope {
    this.hasAsked = true;
    return this.#scope;
  }
}
