/** Checks that a server is reachable, has a trusted certificate, is ready, and accepts the gateway's credentials. */
import { hasCode, messageOf } from '../../lib/kube/status.ts';
import type { DoctorClient } from './client.ts';
import type { Finding } from './report.ts';
import { asSentence, formatList } from './wording.ts';

/** How a fix begins, for each role of server: it says where that server's CA and credentials are configured. */
const fixPrefixes = {
  context: "In the kubeconfig's context for this workspace,",
  proxy: "In the kubeconfig's context,",
  shard: 'This is a shard, which may not share the settings of the front-proxy. In a context named by --shard-context,',
};

const unauthorized = 'It answers 401: the token or certificate is wrong, or has expired.';

type ServerRole = keyof typeof fixPrefixes;
type Diagnosis = Pick<Finding, 'code' | 'cause' | 'fix'>;

/** Whether the server is usable. If it is not, reports why. */
export async function canReach(client: DoctorClient, role: ServerRole = 'context'): Promise<boolean> {
  let diagnosis: Diagnosis | undefined;
  try {
    diagnosis = fromReadiness(await client.readiness(), role) ?? (await fromDiscovery(client, role));
    if (!diagnosis) return true;
  } catch (error) {
    diagnosis = fromFailure(messageOf(error), role);
    if (!diagnosis) client.reportUnreachable(messageOf(error));
  }
  if (diagnosis) {
    const { code, ...explanation } = diagnosis;
    client.report({ code, object: `server ${client.address}`, ...explanation });
  }
  return false;
}

function fromFailure(message: string, role: ServerRole): Diagnosis | undefined {
  if (message.includes('rejects the credentials')) return rejected(unauthorized, role);
  if (message.includes('credential plugin')) return rejected(`There are no credentials: ${asSentence(message)}`, role);
  if (/alert/i.test(message) && /certificate|unknown ca/i.test(message))
    return rejected(`It refuses the client certificate: ${asSentence(message)}`, role);
  if (message.includes('URL is not trusted')) {
    return {
      code: 'certificate-untrusted',
      cause:
        "kcp's status names this server, but the gateway sends credentials only to the virtual workspace's own HTTPS URL, verified by kcp's CA.",
      fix: "Put kcp's CA in the kubeconfig, or add a context for this server. If the URL is wrong, correct the Shard's spec.virtualWorkspaceURL.",
    };
  }
  if (!/certificate/i.test(message)) return undefined;
  return {
    code: 'certificate-untrusted',
    cause: `It answers, but cannot be trusted with credentials: ${asSentence(message)}`,
    fix: `${fixPrefixes[role]} set certificate-authority to the CA of this server, and use a host name that its certificate has.`,
  };
}

function fromReadiness({ code, body }: { code: number; body: string }, role: ServerRole): Diagnosis | undefined {
  if (code === 200) return undefined;
  if (code === 401) return rejected(unauthorized, role);
  if (code === 403) return forbidden('/readyz', role);
  if (code < 500) {
    return {
      code: 'unreachable',
      cause: `What answers there is no Kubernetes API server: /readyz gives ${code}.`,
      fix: `${fixPrefixes[role]} correct the server's URL.`,
    };
  }
  const failing = [...body.matchAll(/^\[-\](\S+)/gm)].map(([, check = '']) => check);
  return {
    code: 'not-ready',
    cause: `Its /readyz gives ${code}${failing.length > 0 ? `, and blames ${formatList(failing)}` : ''}. The gateway counts it as down.`,
    fix: 'If it is starting, wait. Otherwise look at its log and at its etcd.',
  };
}

/**
 * Tests the credentials on `/api`, since `/readyz` allows anonymous users. A shard has no `/api` outside a workspace.
 */
async function fromDiscovery(client: DoctorClient, role: ServerRole): Promise<Diagnosis | undefined> {
  if (role === 'shard') return undefined;
  return client.get('/api').then(
    () => undefined,
    (error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      if (error.message.includes('system:anonymous'))
        return rejected('It takes the gateway for an anonymous user.', role);
      // The front-proxy also answers 403 for a workspace that does not exist, which the caller reports.
      return role === 'proxy' ? undefined : forbidden('/api', role);
    },
  );
}

const rejected = (cause: string, role: ServerRole): Diagnosis => ({
  code: 'credentials-rejected',
  cause,
  fix: `${fixPrefixes[role]} give the user a token, a client certificate or a credential plugin that this server accepts.`,
});

const forbidden = (path: string, role: ServerRole): Diagnosis => ({
  code: 'credentials-too-narrow',
  cause: `It refuses even ${path} with 403. On kcp, that is also the answer for a workspace that does not exist.`,
  fix: `${fixPrefixes[role]} check the server's URL and the user. On kcp the user needs the verb access on the workspace; elsewhere, the role system:discovery.`,
});
