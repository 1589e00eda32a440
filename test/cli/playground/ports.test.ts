import { once } from 'node:events';
import { createServer } from 'node:net';
import t from 'tap';
import { reservePort } from '../../../cli/playground/ports.ts';

await t.test('ports reserved at once all differ', async (t) => {
  // Enough that picking at random, with no lock, would nearly always repeat one.
  const reserved = await Promise.all(Array.from({ length: 200 }, reservePort));
  t.equal(new Set(reserved.map(({ port }) => port)).size, 200);
  for (const reservation of reserved) reservation.release();
});

await t.test('a server can listen on a reserved port', async (t) => {
  const reservation = await reservePort();
  const server = createServer().listen(reservation.port, '127.0.0.1');
  await t.resolves(once(server, 'listening'));
  server.close();
  reservation.release();
});
