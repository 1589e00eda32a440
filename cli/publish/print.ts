/** Prints objects as YAML that kubectl reads back exactly, and hashes them. */
import { createHash } from 'node:crypto';
import { Document, type Tags, visit } from 'yaml';

/** kubectl takes more spellings for numbers than either version of YAML does, such as `0X1F` and `1_0e3`. */
const looksSpecial = /^(?:[-+._]*\d[\w.+-]*|<<|=)$/;
/** Characters that kubectl takes for line breaks, or refuses unless they are escaped. */
const needsEscape = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;
/** A block cannot say this without an indentation indicator, on which parsers differ. */
const startsBlank = /^\s/;

/** With this tag the library prints the key `<<` unquoted. */
const withoutMerge = (tags: Tags): Tags => tags.filter((tag) => typeof tag === 'string' || !tag.tag.endsWith(':merge'));

export const printObjects = (objects: readonly object[]): string => objects.map(printObject).join('');

function printObject(object: object): string {
  const document = new Document(object, {
    version: '1.1',
    merge: false,
    compat: 'core',
    customTags: withoutMerge,
    aliasDuplicateObjects: false,
  });
  visit(document, {
    Scalar(_key, node) {
      const { value } = node;
      if (
        typeof value === 'string' &&
        (looksSpecial.test(value) || startsBlank.test(value) || value.search(needsEscape) >= 0)
      )
        node.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, directives: false, blockQuote: 'literal', doubleQuotedAsJSON: true });
  return `---\n${text.replace(needsEscape, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)}`;
}

/** Twelve hex digits that depend on the content alone, and not on the order of keys. Printed names hold them, so keep it stable. */
export function contentHash(value: unknown): string {
  const json = JSON.stringify(value, (_key, member: unknown) => {
    if (typeof member === 'bigint') return `${member}n`;
    if (typeof member !== 'object' || member === null || Array.isArray(member)) return member;
    return Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
  return createHash('sha256').update(json).digest('hex').slice(0, 12);
}
