/** As much of a kubelet as an API server needs for logs, exec and port-forward. Every port echoes. */
import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { constants, deflateSync } from 'node:zlib';
import type { Test } from 'tap';
import { createAuthority, issueServing } from '../../server/certificates.ts';

export interface Kubelet {
  port: number;
  /** The headers of every request so far. */
  seen: IncomingHttpHeaders[];
  /** Its tunnels and followed logs. */
  open: Set<unknown>;
}

export async function startKubelet(t: Pick<Test, 'teardown'>): Promise<Kubelet> {
  const seen: IncomingHttpHeaders[] = [];
  const open = new Set<Duplex>();
  const track = (socket: Duplex) => open.add(socket.on('error', () => {}).once('close', () => open.delete(socket)));
  const server = createServer(await issueServing(await createAuthority('kubelet'), ['127.0.0.1']));

  server.on('request', ({ url = '', headers, socket }, response) => {
    seen.push(headers);
    if (!url.includes('follow=true')) return void response.end('the whole log\n');
    track(socket);
    response.write('a line of the log\n');
  });
  server.on('upgrade', (request: IncomingMessage, socket: Duplex) => {
    seen.push(request.headers);
    track(socket.once('end', () => socket.end()));
    const url = new URL(request.url ?? '', 'https://kubelet');
    const protocol = url.pathname.startsWith('/exec/') ? 'v4.channel.k8s.io' : 'portforward.k8s.io';
    socket.write(
      `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${protocol}\r\n\r\n`,
    );
    speakSpdy(socket, url.pathname.startsWith('/exec/') ? exec(url.searchParams.getAll('command')) : echo);
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    for (const socket of open) socket.destroy();
    server.close().closeAllConnections();
  });
  return { port: (server.address() as AddressInfo).port, seen, open };
}

type Send = (stream: number, data: Buffer | string, last: boolean) => void;
type OnData = (send: Send, stream: number, data: Buffer, last: boolean) => void;

/** Clients open their streams in a fixed order, which spares this server from reading their headers. */
const execStreams = { error: 1, stdin: 3, stdout: 5, stderr: 7 };

/** Prints its command line, and then its input. */
function exec(command: string[]): OnData {
  let output = `${command.join(' ')}: `;
  return (send, stream, data, last) => {
    if (stream !== execStreams.stdin) return;
    output += String(data);
    if (!last) return;
    send(execStreams.stdout, output, true);
    send(execStreams.stderr, '', true);
    send(execStreams.error, '{"status":"Success"}', true);
  };
}

const echo: OnData = (send, stream, data, last) => send(stream, data, last);

const [SYN_STREAM, SYN_REPLY, PING] = [1, 2, 6];

/** SPDY/3.1 framing, with every stream accepted. */
function speakSpdy(socket: Duplex, onData: OnData): void {
  const word = (value: number) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
  const frame = (first: number, flags: number, body: Buffer) =>
    socket.write(Buffer.concat([word(first), word(flags * 2 ** 24 + body.length), body]));
  const control = (type: number, body: Buffer) => frame(0x8003_0000 + type, 0, body);
  const send: Send = (stream, data, last) => void frame(stream, Number(last), Buffer.from(data));
  // All header blocks of a connection form one zlib stream, so only the first has zlib's two-byte header.
  let noHeaders = deflateSync(word(0), { finishFlush: constants.Z_SYNC_FLUSH });
  const laterHeaders = noHeaders.subarray(2);

  let pending = Buffer.alloc(0);
  socket.on('data', (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 8 && pending.length >= 8 + pending.readUIntBE(5, 3)) {
      const body = pending.subarray(8, 8 + pending.readUIntBE(5, 3));
      const type = pending.readUInt8(0) >= 0x80 ? pending.readUInt16BE(2) : undefined;
      if (type === undefined) onData(send, pending.readUInt32BE(0), body, pending.readUInt8(4) === 1);
      else if (type === PING) control(PING, body);
      else if (type === SYN_STREAM) {
        control(SYN_REPLY, Buffer.concat([body.subarray(0, 4), noHeaders]));
        noHeaders = laterHeaders;
      }
      pending = pending.subarray(8 + body.length);
    }
  });
}
