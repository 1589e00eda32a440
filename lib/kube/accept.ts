/** Content negotiation. What the gateway reads it answers in JSON, which every client takes by its Content-Type. */
import { memoizeByText } from '../memo.ts';
import { mediaTypes } from './body.ts';
import { notAcceptable } from './errors.ts';

/** The shape in which objects are wanted. `version` is that of `meta.k8s.io`. */
export type Form = { as: 'object' } | { as: 'Table' | 'PartialObjectMetadata'; version: string };

export const asObjects: Form = { as: 'object' };

const weightOf = (choice: string): number => Number(/;\s*q=([\d.]+)/.exec(choice)?.[1] ?? 1);

const choicesOf = (accept: string): string[] => accept.split(',').sort((a, b) => weightOf(b) - weightOf(a));

/** Whether the client's first choice is whole objects in protobuf. */
export const prefersProtobuf = (accept = ''): boolean =>
  accept.includes(mediaTypes.protobuf) && choicesOf(accept)[0]?.trim() === mediaTypes.protobuf;

/** The parameters of each choice that JSON satisfies, the preferred first. */
const jsonChoices = memoizeByText((accept): readonly Record<string, string | undefined>[] =>
  choicesOf(accept).flatMap((choice) => {
    const [type = '', ...parameters] = choice.split(';').map((part) => part.trim());
    const fits = ['', '*/*', 'application/*', mediaTypes.json, mediaTypes.protobuf, mediaTypes.yaml].includes(
      type.toLowerCase(),
    );
    return fits ? [Object.fromEntries(parameters.map((parameter) => parameter.split('=', 2) as [string, string]))] : [];
  }),
);

export const formOf = (accept = ''): Form => parseForm(accept);

const parseForm = memoizeByText((accept): Form => {
  for (const { as, g, v: version = '' } of jsonChoices(accept)) {
    if (as === undefined) return asObjects;
    if (g !== 'meta.k8s.io' || (version !== 'v1' && version !== 'v1beta1')) continue;
    if (as === 'Table') return { as, version };
    if (as === 'PartialObjectMetadata' || as === 'PartialObjectMetadataList')
      return { as: 'PartialObjectMetadata', version };
  }
  throw notAcceptable(accept);
});

/** Whether whole objects will do, where a server lacks the form that the client prefers. */
export const acceptsObjects = (accept: string): boolean => jsonChoices(accept).some(({ as }) => as === undefined);

/** The media type of a form, for one object or a watch, or for a list. */
export function mediaTypeOf(form: Form, shape: 'one' | 'list'): string {
  if (form.as === 'object') return mediaTypes.json;
  const kind = form.as === 'PartialObjectMetadata' && shape === 'list' ? 'PartialObjectMetadataList' : form.as;
  return `${mediaTypes.json};as=${kind};v=${form.version};g=meta.k8s.io`;
}

/** The version of aggregated discovery that the client prefers to the legacy form, if any. */
export function aggregatedVersionOf(accept = ''): string | undefined {
  for (const { as, g, v } of jsonChoices(accept)) {
    if (as === undefined) return undefined;
    if (as === 'APIGroupDiscoveryList' && g === 'apidiscovery.k8s.io' && (v === 'v2' || v === 'v2beta1')) return v;
  }
  return undefined;
}

/** client-go 0.26 compares this text exactly: it must never get a `charset`. */
export const aggregatedMediaType = (version: string): string =>
  `${mediaTypes.json};g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`;
