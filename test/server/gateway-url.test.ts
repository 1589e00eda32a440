import t from 'tap';
import { gatewayUrlFor } from '../../server/gateway-url.ts';

const external = 'https://gate.example/base/';

t.test('the URL is the one that works for the client', async (t) => {
  const cases = [
    [{ host: 'localhost:8443' }, undefined, 'https://localhost:8443'],
    [{ ':authority': '[::1]:8443' }, undefined, 'https://[::1]:8443'],
    [{ host: 'wildgate.wildgate.svc' }, external, 'https://wildgate.wildgate.svc'],
    [{ host: 'GATE.example:443' }, external, 'https://gate.example/base'],
    [{ host: '10.0.0.7:8443', 'x-forwarded-for': '10.0.0.1' }, external, 'https://gate.example/base'],
    [{}, external, 'https://gate.example/base'],
  ] as const;
  for (const [headers, externalUrl, url] of cases) t.equal(gatewayUrlFor(headers, externalUrl), url);
});

t.test('a Host that is more than a host is refused', async (t) => {
  for (const host of ['', 'a@b', 'a/b', 'a:port']) t.throws(() => gatewayUrlFor({ host }, undefined), { code: 400 });
});
