/** The labels of a subtree's members, and which of them a token's selector may rely on. */
import type { MemberLabels } from '../../../lib/kube/member-labels.ts';
import type { Labels } from '../../../lib/kube/selectors.ts';

const typeLabel = 'wildgate.dev/type';
const phaseLabel = 'tenancy.kcp.io/phase';
const maxValueLength = 63;

export interface LabelSources {
  /** On the Workspace object. Whoever administers the parent can write them. */
  written: Labels;
  type?: string;
  phase?: string;
  /** From the gateway's config. */
  configured: Labels;
  /** The parent's `trustedWritten`, if the parent's administrator is a tenant. */
  inherited?: Labels;
}

export interface SubtreeLabels extends MemberLabels {
  /** The written labels of this workspace or of its nearest ancestor, whichever no tenant can write. */
  trustedWritten: Labels;
  /** `all` without what is inherited. */
  own: Labels;
}

/**
 * Where a tenant can write a workspace's labels, those of its ancestor decide whether a selector may match, and its
 * own can only rule it out. The type and the phase come from fields that kcp guards, and never from a label.
 */
export function labelsFrom({ written, type, phase, configured, inherited }: LabelSources): SubtreeLabels {
  const { [typeLabel]: _type, [phaseLabel]: _phase, ...own } = written;
  // A label's value cannot hold a colon, and no workspace or type has a dot in its name.
  const typeValue = type?.replaceAll(':', '.');
  const fixed = {
    ...(typeValue && typeValue.length <= maxValueLength && { [typeLabel]: typeValue }),
    ...(phase && { [phaseLabel]: phase }),
    ...configured,
  };
  const all = { ...inherited, ...own, ...fixed };
  if (!inherited) return { all, trusted: all, trustedWritten: own, own: all };
  return {
    all,
    trusted: { ...inherited, ...fixed },
    narrowedBy: all,
    trustedWritten: inherited,
    own: { ...own, ...fixed },
  };
}
