import t from 'tap';
import { proxyFor } from '../../upstream/proxy-choice.ts';

const HTTPS_PROXY = 'proxy.invalid:3128';

await t.test('NO_PROXY means what it does to Go', async (t) => {
  const cases: [origin: string, NO_PROXY: string, isProxied: boolean][] = [
    ['https://api.example.com', '', true],
    ['https://localhost:6443', '', false],
    ['https://127.8.0.1', '', false],
    ['https://[::1]', '', false],
    ['https://api.example.com', '*', false],
    ['https://api.example.com', 'other, EXAMPLE.com', false],
    ['https://example.com', 'example.com', false],
    ['https://example.com', '.example.com,*.example.com', true],
    ['https://api.example.com', '*.example.com', false],
    ['https://badexample.com', 'example.com', true],
    ['https://example.com', 'example.com:443', false],
    ['https://example.com:6443', 'example.com:443', true],
    ['https://10.1.2.3', '10.0.0.0/8', false],
    ['https://11.1.2.3', '10.0.0.0/8,10.0.0.0/99,.3', true],
    ['https://10.1.2.3:6443', '10.1.2.3:6443', false],
    ['https://[fd00::1]', 'fd00::/8', false],
    ['https://[fd00::1]', 'fd00:0::1', false],
    ['https://[fd00::1]:6443', '[fd00::1]:6443', false],
    ['http://example.com', '', false],
  ];
  for (const [origin, NO_PROXY, isProxied] of cases)
    t.equal(proxyFor({ origin }, { HTTPS_PROXY, NO_PROXY }) !== undefined, isProxied, `${origin} with "${NO_PROXY}"`);
});

await t.test(
  "the kubeconfig's proxy wins, also for loopback, and a bad variable is named but not quoted",
  async (t) => {
    const origin = 'https://example.com';
    t.equal(proxyFor({ origin }, { https_proxy: HTTPS_PROXY })?.href, 'http://proxy.invalid:3128/');
    t.equal(proxyFor({ origin: 'https://localhost', proxyUrl: 'socks5://a' }, { NO_PROXY: '*' })?.href, 'socks5://a');
    t.throws(() => proxyFor({ origin }, { HTTPS_PROXY: 'ftp://me:secret@a' }), {
      message: 'HTTPS_PROXY is not an http://, https:// or socks5:// URL',
    });
  },
);
