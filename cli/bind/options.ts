/** What `wildgate bind` was asked to do, and what it reports. */
import type { LabelRequirement } from '../../lib/kube/selectors.ts';

export interface ExportName {
  workspace: string;
  name: string;
}

export interface BindFlags {
  all?: boolean;
  to?: string[];
  selector?: LabelRequirement[];
  under?: string;
  dryRun?: boolean;
  /** In seconds. */
  timeout: number;
  overwrite?: boolean;
  remove?: boolean;
  keepData?: boolean;
  force?: boolean;
  yes?: boolean;
}

/** One workspace's part of the report. */
export interface Result {
  workspace: string;
  /** A few words, such as `bound`. */
  outcome: string;
  notes: string[];
}

export const failed = 'failed';

export const failure = (workspace: string, ...notes: string[]): Result => ({ workspace, outcome: failed, notes });
