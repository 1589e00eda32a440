/** Translates an object's line in a Table. It goes by column, since the object beside it is usually only metadata. */
import type { Column, Row } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { clusterRoles, isBuiltIn, namespaces, nodes, persistentVolumes, storageClasses } from './built-in-kinds.ts';
import { nameCodec, signerName } from './built-in-references.ts';
import {
  beforeSlash,
  type Codec,
  inOwnWorkspace,
  inPattern,
  likelyNamespace,
  memberNamespace,
  serviceAccount,
  translate,
  type TranslationContext,
  verbatim,
} from './codecs.ts';
import type { FlatScope } from './scope.ts';

type Columns = ReadonlyMap<string, (scope: FlatScope) => Codec>;

const named = (resource: GroupResource) => (scope: FlatScope) => nameCodec(resource, scope);
const qualified = beforeSlash(memberNamespace);

const roleBinding: Columns = new Map([
  ['Role', (scope: FlatScope) => inPattern(/^(ClusterRole\/)(.*)/, nameCodec(clusterRoles, scope))],
  ['Users', () => serviceAccount],
  ['Groups', () => serviceAccount],
  ['ServiceAccounts', () => qualified],
]);

/** The cell is `<kind in lower case>/<name>`, which tells the scope only for kinds known by heart. */
const eventObject = (scope: FlatScope): Codec =>
  [namespaces, nodes, persistentVolumes].reduce(
    (otherwise, kind) =>
      inPattern(new RegExp(`^(${kind.resource.slice(0, -1)}/)(.*)`), nameCodec(kind, scope), otherwise),
    verbatim,
  );

const builtInColumns: ReadonlyMap<string, Columns> = new Map([
  [
    'certificatesigningrequests.certificates.k8s.io',
    new Map([
      ['SignerName', () => signerName],
      ['Requestor', () => serviceAccount],
    ]),
  ],
  ['clusterrolebindings.rbac.authorization.k8s.io', roleBinding],
  ['events', new Map([['Object', eventObject]])],
  ['events.events.k8s.io', new Map([['Object', eventObject]])],
  [
    'persistentvolumeclaims',
    new Map([
      ['Volume', named(persistentVolumes)],
      ['StorageClass', named(storageClasses)],
    ]),
  ],
  [
    'persistentvolumes',
    new Map([
      ['Claim', () => qualified],
      ['StorageClass', named(storageClasses)],
    ]),
  ],
  ['pods', new Map([['Node', named(nodes)]])],
  ['rolebindings.rbac.authorization.k8s.io', roleBinding],
]);

export function translateCells({ columns, cells }: Row, kind: Kind, context: TranslationContext): Row {
  const translated = cells.map((cell, index) => {
    const column = columns[index];
    return column && typeof cell === 'string' ? translateCell(cell, column, kind, context) : cell;
  });
  return { columns, cells: translated };
}

function translateCell(cell: string, column: Column, kind: Kind, context: TranslationContext): string {
  const read = (codec: Codec, text: string): string => translate(codec, text, context, column.name);
  if (column.format === 'name' || column.name === 'Name')
    return kind.namespaced ? cell : read(inOwnWorkspace(context, kind), cell);
  const codec = context.workspace === context.scope.home ? undefined : referenceCodec(column, kind, context.scope);
  // The API server writes `<none>` and the like for an empty field, and joins a list with commas.
  if (!codec || cell.startsWith('<')) return cell;
  return cell
    .split(', ')
    .map((text) => read(codec, text))
    .join(', ');
}

function referenceCodec({ name }: Column, kind: Kind, scope: FlatScope): Codec | undefined {
  if (isBuiltIn(kind)) return builtInColumns.get(resourceName(kind))?.get(name)?.(scope);
  return /namespace$/i.test(name) ? likelyNamespace : undefined;
}
