/** Any Kubernetes object, list or Status, typed only as far as most tests read it. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    uid: string;
    resourceVersion: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    [field: string]: unknown;
  };
  spec?: Record<string, unknown>;
  status?: { phase?: string; conditions?: { type: string; status: string }[]; [field: string]: unknown };
  items: KubeObject[];
  [field: string]: unknown;
}

export function hasCondition(object: KubeObject, type: string): boolean {
  return object.status?.conditions?.some((found) => found.type === type && found.status === 'True') ?? false;
}
