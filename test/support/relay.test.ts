import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import t, { type Test } from 'tap';
import { eventually } from './eventually.ts';
import { startRelay } from './relay.ts';

async function relayedEcho(t: Test) {
  const server = createServer((socket) => socket.on('error', () => {}).pipe(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());
  const relay = await startRelay(t, `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`);

  function dial() {
    const line = { socket: connect(Number(new URL(relay.url).port), '127.0.0.1'), heard: '' };
    line.socket.on('error', () => {}).on('data', (bytes) => (line.heard += bytes.toString()));
    return line;
  }
  return { relay, dial };
}

await t.test('a cut relay resets old and new connections until it is restored', async (t) => {
  const { relay, dial } = await relayedEcho(t);
  const old = dial();
  await eventually(() => relay.connections === 1);

  relay.cut();
  const refused = dial();
  await eventually(() => old.socket.closed && refused.socket.closed);
  t.equal(relay.connections, 0);

  relay.restore();
  const fresh = dial();
  fresh.socket.write('again');
  t.equal(await eventually(() => fresh.heard), 'again');
});

await t.test('a muted relay stays connected, and delivers what it held once it is restored', async (t) => {
  const { relay, dial } = await relayedEcho(t);
  relay.mute();
  const patient = dial();
  const impatient = dial();
  patient.socket.write('held');
  await eventually(() => relay.connections === 2);
  impatient.socket.destroy();
  await eventually(() => relay.connections === 1);
  t.strictSame({ heard: patient.heard.length, closed: patient.socket.closed }, { heard: 0, closed: false });

  relay.restore();
  t.equal(await eventually(() => patient.heard), 'held');
});

await t.test('a relay carries more than its buffers hold', async (t) => {
  const line = (await relayedEcho(t)).dial();
  const text = 'wildgate'.repeat(1_000_000);
  line.socket.write(text);
  await eventually(() => line.heard.length >= text.length);
  t.ok(line.heard === text);
});
