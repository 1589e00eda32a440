/** Building blocks for rules that walk to a field of a built-in kind, in JSON and in protobuf alike. */
import type { Field, Struct } from '../../lib/kube/struct.ts';
import type { TranslationContext } from './codecs.ts';

export type Rule<Context = TranslationContext> = (struct: Struct, context: Context) => void;

export const all =
  <Context = TranslationContext>(...rules: Rule<Context>[]): Rule<Context> =>
  (struct, context) => {
    for (const rule of rules) rule(struct, context);
  };

export const at =
  <Context = TranslationContext>(field: Field, ...rules: Rule<Context>[]): Rule<Context> =>
  (struct, context) => {
    const child = struct.child(field);
    if (child) for (const rule of rules) rule(child, context);
  };

export const each =
  <Context = TranslationContext>(field: Field, ...rules: Rule<Context>[]): Rule<Context> =>
  (struct, context) => {
    for (const child of struct.children(field)) for (const rule of rules) rule(child, context);
  };
