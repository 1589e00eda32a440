/** The CRDs of `apis.kcp.io`, with which one cluster exports an API and others bind it. */
import { apiBindings, apiExports, apiResourceSchemas, endpointSlices } from '../../../../lib/kube/kcp.ts';
import { maxResourceSelectors } from '../../../../lib/kube/kcp-shapes.ts';
import { conditionColumns, define } from './definition.ts';
import {
  anyObject,
  conditions,
  flag,
  immutable,
  kcpOnly,
  keyedBy,
  list,
  object,
  rule,
  type Schema,
  text,
  textMap,
  texts,
} from './openapi.ts';

const exportReference = object(
  'An APIExport.',
  { path: text("The id of the export's cluster. Empty means this one."), name: text("The export's name.") },
  { required: ['name'] },
);

const selector = object('Which objects the claim covers.', {
  matchAll: flag('Every object.'),
  matchLabels: textMap('Objects with all of these labels.'),
  matchExpressions: list(
    'Objects whose labels pass all of these tests.',
    object(
      'A test of one label, as in any Kubernetes label selector.',
      {
        key: text("The label's name."),
        operator: text('How to test it.', { enum: ['In', 'NotIn', 'Exists', 'DoesNotExist'] }),
        values: texts('The values, for In and NotIn.'),
      },
      { required: ['key', 'operator'] },
    ),
  ),
});

const claimFields = {
  group: text("The resource's API group. Empty is the core group.", { default: '' }),
  resource: text("The resource's plural name, or one of its subresources, such as pods/eviction.", {
    pattern: '^[a-z][-a-z0-9]*[a-z0-9](/[a-z][-a-z0-9]*[a-z0-9])?$',
  }),
  resourceNames: texts('Only the objects of these names. Without it, any name.', { minItems: 1, maxItems: 1000 }),
  verbs: texts('The verbs, or * for all.', { minItems: 1 }),
  identityHash: text(kcpOnly, { default: '' }),
  defaultSelector: anyObject('In an export: the selector with which a new binding accepts the claim by default.'),
  all: flag('As in v1alpha1, in place of verbs: every verb, on every object.'),
  resourceSelector: list(
    'As in v1alpha1, in place of verbs: every verb, on the objects that match one of these.',
    object(
      'A name, a namespace, or both.',
      {
        name: text('Objects of this name.', { minLength: 1, maxLength: 253 }),
        namespace: text('Objects in this namespace.', { minLength: 1, maxLength: 63 }),
      },
      { minProperties: 1 },
    ),
    { minItems: 1, maxItems: maxResourceSelectors },
  ),
};

/** A claim has these fields of v1alpha2, or else one of v1alpha1's two. */
function inEitherVersion(...fields: string[]): Schema {
  const [all, selected] = ['(has(self.all) && self.all)', 'has(self.resourceSelector)'];
  const hasFields = fields.map((field) => `has(self.${field})`).join(' && ');
  return rule(
    `${all} ? !${selected} : ${selected} || (${hasFields})`,
    `a claim needs ${fields.join(' and ')} or, as in v1alpha1, either all: true or resourceSelector`,
  );
}

const claim = object("A request for access to a tenant's resource.", claimFields, {
  required: ['resource'],
  ...inEitherVersion('verbs'),
});

const schemaVersion = object(
  'One version, as in a CRD.',
  {
    name: text('Such as v1 or v1beta2.', { pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$' }),
    served: flag('Whether clients can use it.', { default: true }),
    storage: flag('Whether objects are stored in it. True for exactly one version.'),
    deprecated: flag('Whether its clients get a warning.'),
    deprecationWarning: text('The text of that warning.'),
    schema: anyObject('What a CRD has in schema.openAPIV3Schema.'),
    subresources: anyObject('status and scale, as in a CRD.'),
    additionalPrinterColumns: list('The columns of kubectl get.', anyObject('One column, as in a CRD.')),
    selectableFields: list(
      'The fields that field selectors may name.',
      object('One field.', { jsonPath: text('Its path, such as .spec.color.') }, { required: ['jsonPath'] }),
    ),
  },
  { required: ['name', 'storage', 'schema'] },
);

const conversion = object(
  'How objects are converted between versions.',
  {
    strategy: text('None changes only apiVersion.', { enum: ['None', 'Webhook'] }),
    webhook: object("What each tenant's API server calls to convert.", {
      clientConfig: object('Where the webhook is.', {
        url: text('Its HTTPS URL.'),
        service: object(
          'Its Service, in place of a URL.',
          {
            namespace: text("The Service's namespace."),
            name: text("The Service's name."),
            path: text('The path to call.'),
            port: { type: 'integer', format: 'int32', description: "The Service's port. By default 443." },
          },
          { required: ['namespace', 'name'] },
        ),
        caBundle: text('The CA of its certificate.', { format: 'byte' }),
      }),
      conversionReviewVersions: texts('The versions of ConversionReview that it takes.'),
    }),
  },
  { required: ['strategy'] },
);

export const apiResourceSchemaCrd = define(apiResourceSchemas, {
  kind: 'APIResourceSchema',
  description: 'One revision of a resource that an APIExport can offer. Each tenant gets it as a CRD.',
  columns: { Group: '.spec.group', Kind: '.spec.names.kind', Scope: '.spec.scope' },
  root: { required: ['spec'] },
  spec: object(
    'The resource. It cannot change.',
    {
      group: text('Its API group.'),
      names: object(
        'Its names, as in a CRD.',
        {
          plural: text('The name in URLs.'),
          singular: text('The name of one, in lower case.'),
          kind: text('The kind of one.'),
          listKind: text('The kind of a list.'),
          shortNames: texts('Abbreviations for kubectl.'),
          categories: texts('Groups of resources that it belongs to, such as all.'),
        },
        { required: ['plural', 'kind'] },
      ),
      scope: text('Whether its objects live in namespaces.', { enum: ['Cluster', 'Namespaced'] }),
      versions: list('Its versions.', schemaVersion, { minItems: 1 }),
      conversion,
      preserveUnknownFields: flag('Only false, as in a CRD.', { enum: [false] }),
      nameValidation: text(kcpOnly),
    },
    {
      required: ['group', 'names', 'scope', 'versions'],
      ...immutable('a schema cannot change; create another and name that one in the APIExport'),
    },
  ),
});

export const apiExportCrd = define(apiExports, {
  kind: 'APIExport',
  description: 'An API that clusters may bind, if they have the verb bind on this object.',
  columns: conditionColumns,
  alsoServedAs: 'v1alpha1',
  spec: object(
    'What is offered, and what is asked in return.',
    {
      resources: list(
        'The resources that tenants get.',
        object(
          'One resource.',
          {
            group: text('Its API group.'),
            name: text('Its plural name.'),
            schema: text('The APIResourceSchema in this cluster that defines it.'),
            storage: object(
              'Where its objects are kept.',
              { crd: anyObject("In each tenant's cluster."), virtual: anyObject('Not supported on a fleet.') },
              { default: { crd: {} }, ...rule('!has(self.virtual)', 'a fleet supports only crd storage') },
            ),
          },
          { required: ['group', 'name', 'schema'] },
        ),
        { maxItems: 1000, ...keyedBy('name', 'group') },
      ),
      latestResourceSchemas: list(
        'As in v1alpha1, in place of resources: the names of their APIResourceSchemas.',
        text('<prefix>.<plural>.<group>', { pattern: '^[^.]+[.][^.]+[.].+$', maxLength: 253 }),
        { maxItems: 1000, 'x-kubernetes-list-type': 'set' },
      ),
      permissionClaims: list('What else the provider asks to reach.', claim, keyedBy('group', 'resource')),
      identity: anyObject(kcpOnly),
      maximalPermissionPolicy: anyObject(kcpOnly),
    },
    rule(
      '!has(self.resources) || !has(self.latestResourceSchemas)',
      'give resources or, as in v1alpha1, latestResourceSchemas, but not both',
    ),
  ),
  status: object('What the binder found.', {
    identityHash: text('Tells this export from every other in the fleet. It is no secret.'),
    conditions,
  }),
});

export const endpointSliceCrd = define(endpointSlices, {
  kind: 'APIExportEndpointSlice',
  description: "Tells a provider's controller the URL of an export. Each export gets one of its own name.",
  columns: { Export: '.spec.export.name', URL: '.status.endpoints[0].url' },
  root: { required: ['spec'] },
  spec: object(
    'Whose URL to tell.',
    {
      export: { ...exportReference, ...immutable('the export cannot change; create another slice') },
      partition: text(kcpOnly),
    },
    { required: ['export'] },
  ),
  status: object('What the binder found.', {
    endpoints: list("The export's virtual workspace.", object('One endpoint.', { url: text('Its URL.') })),
    conditions,
  }),
});

const boundResource = object('One resource.', {
  group: text('Its API group.'),
  resource: text('Its plural name.'),
  schema: object('The APIResourceSchema that its CRD was made from.', {
    name: text("The schema's name."),
    UID: text("The schema's UID."),
    identityHash: text("The export's identity."),
  }),
  storageVersions: texts('Every version that objects have been stored in.'),
});

export const apiBindingCrd = define(apiBindings, {
  kind: 'APIBinding',
  description: "Brings an export's resources into this cluster. Deleting it deletes them, with all their objects.",
  columns: {
    Export: '.spec.reference.export.name',
    From: '.spec.reference.export.path',
    Phase: '.status.phase',
    ...conditionColumns,
  },
  alsoServedAs: 'v1alpha1',
  root: { required: ['spec'] },
  spec: object(
    'What to bind, and what its provider may reach.',
    {
      reference: object(
        'What to bind. It cannot change.',
        { export: exportReference },
        { required: ['export'], ...immutable('the reference cannot change; create another APIBinding') },
      ),
      permissionClaims: list(
        "The answers to the export's claims.",
        object(
          'One answer.',
          { ...claimFields, selector, state: text('The decision.', { enum: ['Accepted', 'Rejected'] }) },
          { required: ['resource', 'state'], ...inEitherVersion('verbs', 'selector') },
        ),
        keyedBy('group', 'resource', 'identityHash'),
      ),
    },
    { required: ['reference'] },
  ),
  status: object('What the binder found.', {
    phase: text("Binding, then Bound once all of the export's resources have been served."),
    apiExportClusterName: text("The id of the export's cluster."),
    boundResources: list('The resources that this binding serves.', boundResource),
    exportPermissionClaims: list('What the export asks for.', claim),
    appliedPermissionClaims: list(
      'The claims that are both asked for and accepted.',
      object('One claim.', { ...claimFields, selector }),
    ),
    conditions,
  }),
});
