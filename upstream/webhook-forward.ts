/** Reaches a Service from outside its cluster, by a port-forward through the API server to one of its ready Pods. */
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { nativeSignal } from '../lib/async/signal.ts';
import { pathOf } from '../lib/kube/resource.ts';
import { messageOf } from '../lib/kube/status.ts';
import { getJson } from './calls.ts';
import { handshakeWith, type Upstream } from './upstream.ts';

export interface ServicePort {
  namespace: string;
  name: string;
  port: number;
}

interface Service {
  spec?: { type?: string; ports?: { name?: string; port: number; protocol?: string }[] };
}

interface EndpointSlice {
  ports?: { name?: string; port?: number }[] | null;
  endpoints?: { conditions?: { ready?: boolean }; targetRef?: { kind?: string; name?: string } }[] | null;
}

const core = { group: '', version: 'v1' };
const endpointSlices = { group: 'discovery.k8s.io', version: 'v1', resource: 'endpointslices' };

/** Each message starts with its channel's number. The first on each channel holds only the port. */
const protocol = 'v4.channel.k8s.io';
const [dataChannel, errorChannel] = [0, 1];
/** Far more than a kubelet puts in one message. */
const maxMessageBytes = 2 ** 20;

/** A connection to one of the Service's Pods. `signal` only limits the opening. */
export async function forwardToService(cluster: Upstream, service: ServicePort, signal: AbortSignal): Promise<Duplex> {
  const { namespace } = service;
  const { name, port } = await readyPod(cluster, service, signal);
  const query = new URLSearchParams({ ports: String(port) });
  const path = pathOf({ ...core, resource: 'pods', namespace, name, subresource: 'portforward' }, query);
  const { url, headers, agent } = await handshakeWith(cluster, path);
  const socket = new WebSocket(url, protocol, { agent, headers, maxPayload: maxMessageBytes } as object);
  const stream = streamOver(socket);
  try {
    await once(socket, 'open', { signal: nativeSignal(signal) });
    return stream;
  } catch (error) {
    stream.destroy();
    const why = messageOf(error);
    const advice = why.endsWith(' 403') ? `. The gateway needs get and create on pods/portforward in ${namespace}` : '';
    throw new Error(`the port-forward to Pod ${namespace}/${name} failed (${why})${advice}`, { cause: error });
  }
}

async function readyPod(
  cluster: Upstream,
  { namespace, name, port }: ServicePort,
  signal: AbortSignal,
): Promise<{ name: string; port: number }> {
  const query = new URLSearchParams({ labelSelector: `kubernetes.io/service-name=${name}` });
  const [{ spec }, { items }] = await Promise.all([
    getJson<Service>(cluster, pathOf({ ...core, resource: 'services', namespace, name }), signal),
    getJson<{ items: EndpointSlice[] | null }>(cluster, pathOf({ ...endpointSlices, namespace }, query), signal),
  ]);
  const service = `Service ${namespace}/${name}`;
  if (spec?.type === 'ExternalName') throw new Error(`${service} is an ExternalName. Give the webhook a URL instead`);
  const served = spec?.ports?.find((each) => each.port === port && (each.protocol ?? 'TCP') === 'TCP');
  if (!served) throw new Error(`${service} has no port ${port}`);

  const pods = (items ?? []).flatMap(({ ports, endpoints }) => {
    const target = ports?.find((each) => (each.name ?? '') === (served.name ?? ''))?.port;
    return (endpoints ?? []).flatMap(({ conditions, targetRef }) =>
      target && conditions?.ready !== false && targetRef?.kind === 'Pod' && targetRef.name
        ? [{ name: targetRef.name, port: target }]
        : [],
    );
  });
  const pod = pods.length > 0 ? pods[randomInt(pods.length)] : undefined;
  if (!pod) throw new Error(`${service} has no ready Pod`);
  return pod;
}

function streamOver(socket: WebSocket): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(dataChannel), chunk]), done),
    final(done) {
      socket.close();
      done();
    },
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  }).on('error', () => {});
  const announced = new Set<number | undefined>();
  socket.on('message', (message: Buffer) => {
    const [channel] = message;
    const content = message.subarray(announced.has(channel) ? 1 : 3);
    if (message.length > 1) announced.add(channel);
    if (content.length === 0) return;
    if (channel === errorChannel) stream.destroy(new Error(`the port-forward failed: ${content.toString()}`));
    else if (!stream.push(content)) socket.pause();
  });
  socket.on('error', (error) => stream.destroy(error)).on('close', () => stream.push(null));
  return stream;
}
