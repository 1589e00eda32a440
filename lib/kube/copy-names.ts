/** How the objects of one member's copy of an operator are named. `publish`, its controller and the relay share this. */
import { createHash } from 'node:crypto';
import type { WorkspaceId } from './resource.ts';

/** On a copy's objects and Pods, and in their selectors. Its value is `memberLabelValue`. */
export const memberLabel = 'wildgate.dev/member';

/** Stands for the member's id in a template and in a webhook's URL. API servers refuse braces in a URL's host. */
export const workspacePlaceholder = '__workspace__';

/** On a marked webhook configuration: `NAMESPACE/NAME` of the Secret in each member whose `ca.crt` verifies its copy. */
export const memberCaAnnotation = 'wildgate.dev/ca-from-member-secret';

/** Kubernetes adds 11 characters to the name of a StatefulSet or a CronJob, and puts the result in a label. */
const maxNameLength = 52;
const maxLabelLength = 63;
const maxBaseLength = 24;
const hashLength = 10;

function withHash(text: string, maxLength: number, hashed: string): string {
  const digest = BigInt(`0x${createHash('sha256').update(hashed).digest('hex')}`);
  const hash = digest.toString(36).slice(-hashLength);
  return `${text.slice(0, maxLength - hashLength - 1).replace(/-+$/, '')}-${hash}`;
}

/**
 * The name of a template's object in one member's copy. It always has a hash: without one, the Service `api-metrics`
 * of the member `a` would be the Service `api` of the member `metrics-a`.
 */
export const nameInCopy = (name: string, member: WorkspaceId): string =>
  withHash(`${name.slice(0, maxBaseLength)}-${member}`.replaceAll('.', '-'), maxNameLength, `${name}/${member}`);

/** The id, if a label can hold it. A shortened one has an underscore, which no id has. */
export const memberLabelValue = (member: WorkspaceId): string =>
  member.length <= maxLabelLength && !member.endsWith('-')
    ? member
    : withHash(member, maxLabelLength, member).replace(/-(\w+)$/, '_$1');
