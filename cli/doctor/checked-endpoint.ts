import type { ServiceEndpoint } from '../../workspaces/virtual/definitions.ts';

const checkedTypes = ['apiexport', 'initializing', 'terminating'] as const;

/** A virtual workspace of a kind that the doctor has checks for. Of any other kind, it checks only that home answers. */
export type CheckedEndpoint = ServiceEndpoint & { type: (typeof checkedTypes)[number] };

export const hasChecks = (endpoint: ServiceEndpoint): endpoint is CheckedEndpoint =>
  checkedTypes.some((type) => type === endpoint.type);
