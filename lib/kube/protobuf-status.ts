import { openEnvelope } from '../codec/protobuf.ts';
import type { Status } from './status.ts';

/** A Status from protobuf, without the numbers, which the HTTP code and `Retry-After` give. Throws if it is no protobuf. */
export function statusFromProtobuf(body: Buffer): Pick<Status, 'kind' | 'details'> & Partial<Status> {
  const { object } = openEnvelope(body);
  const details = object.child(['details', 5]);
  const causes = details?.children(['causes', 4]).map((cause) => ({
    reason: cause.text(['reason', 1]) || undefined,
    message: cause.text(['message', 2]) || undefined,
    field: cause.text(['field', 3]) || undefined,
  }));
  return {
    kind: 'Status',
    message: object.text(['message', 3]),
    reason: object.text(['reason', 4]),
    details: details && {
      name: details.text(['name', 1]) || undefined,
      group: details.text(['group', 2]) || undefined,
      kind: details.text(['kind', 3]) || undefined,
      causes: causes?.length ? causes : undefined,
    },
  };
}
