/** Short builders for the OpenAPI schemas of the fleet's CRDs. */

export type Schema = Readonly<Record<string, unknown>>;

export const text = (description: string, more?: Schema): Schema => ({ type: 'string', description, ...more });

export const flag = (description: string, more?: Schema): Schema => ({ type: 'boolean', description, ...more });

export const list = (description: string, items: Schema, more?: Schema): Schema => ({
  type: 'array',
  description,
  items,
  ...more,
});

export const texts = (description: string, more?: Schema): Schema => list(description, { type: 'string' }, more);

export const textMap = (description: string): Schema => ({
  type: 'object',
  description,
  additionalProperties: { type: 'string' },
});

export const object = (description: string, properties: Record<string, Schema>, more?: Schema): Schema => ({
  type: 'object',
  description,
  properties,
  ...more,
});

export const anyObject = (description: string): Schema => ({
  type: 'object',
  description,
  'x-kubernetes-preserve-unknown-fields': true,
});

/** For a list in which no two entries agree on all of these fields. */
export const keyedBy = (...keys: string[]): Schema => ({
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': keys,
});

export const rule = (rule: string, message: string): Schema => ({ 'x-kubernetes-validations': [{ rule, message }] });

export const immutable = (message: string): Schema => rule('self == oldSelf', message);

/** Describes a field that is there only so that a manifest written for kcp applies. */
export const kcpOnly = 'Accepted as on kcp, and without effect on a fleet.';

export const conditions = list(
  'What holds, and otherwise the cause and the fix.',
  object(
    'One observation.',
    {
      type: text('What was observed.'),
      status: text('True, False or Unknown.'),
      severity: text('How much a False matters.'),
      reason: text('The cause, in one word.'),
      message: text('The cause and the fix.'),
      lastTransitionTime: text('When the status last changed.', { format: 'date-time' }),
    },
    { required: ['type', 'status'] },
  ),
);
