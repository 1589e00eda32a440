import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { SettingsError } from '../../../config/settings-error.ts';
import { startReplay } from '../../../server/recording.ts';
import { formatCapture, readCapture } from '../../../upstream/recording/har.ts';
import { assertText, type Expected, rejectionOf } from '../../support/messages.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { MAPS, object, recording, replaying } from './rig.ts';

/** Recorded by the first release. It is never refreshed: it stands for the captures that users have kept. */
const FORMAT_1 = fileURLToPath(import.meta.resolve('#package/test/upstream/recording/format-1.har'));

const dir = await scratchFolder(t);
const file = join(dir, 'capture.har');

t.test('a capture of format 1 opens and replays', async (t) => {
  const gateway = await startReplay(FORMAT_1, { listen: '127.0.0.1:0', stateDir: dir, logLevel: 'silent' });
  await gateway.close();

  const { setup, exchanges } = await readCapture(FORMAT_1);
  const { origin } = new URL(setup.contexts.home!.server);
  const { send, watch, standStill } = replaying(t, { recorder: { exchanges } });
  const { body } = await send('GET /home/api/v1/configmaps?limit=500', { origin });
  t.hasStrict(body.items, [{ metadata: { name: 'listed' } }]);
  const seen = await watch(`/home/api/v1/configmaps?watch=true&resourceVersion=${body.metadata.resourceVersion}`, {
    origin,
  });
  await standStill();
  t.strictSame(await seen(), ['ADDED watched']);
});

t.test('a capture is HAR 1.2, and reads back as it was written', async (t) => {
  const tape = recording();
  await tape.exchange(`POST ${MAPS}?dryRun=All`, object('é', 1), { body: {}, code: 201 });
  await tape.exchange('GET /openapi/v2', Buffer.from([0xff, 0, 0x80]));
  await (await tape.watch(`${MAPS}?watch=true`))('ADDED', object('a', 2));
  const { exchanges } = tape.recorder;
  const text = [...formatCapture({ contexts: {}, settings: {} }, exchanges, '1.2.3')].join('');
  await writeFile(file, text);

  t.hasStrict(JSON.parse(text).log, {
    version: '1.2',
    creator: { name: 'wildgate', version: '1.2.3' },
    entries: [
      { request: { method: 'POST', queryString: [{ name: 'dryRun', value: 'All' }] }, response: { status: 201 } },
      { response: { content: { size: 3, encoding: 'base64', text: '/wCA' } } },
    ],
  });
  t.equal(JSON.stringify((await readCapture(file)).exchanges), JSON.stringify(exchanges));
});

t.test('a file that cannot be replayed is refused with the reason', async (t) => {
  const good = await readFile(FORMAT_1, 'utf8');
  const cutShort = `The capture ${file} is damaged: it is not JSON, or is cut short. Restore it, or record it again.`;
  const refusals: [string, Expected][] = [
    [good.slice(0, -100), cutShort],
    ['', cutShort],
    ['{"log":{"version":"1.2","entries":[]}}', `${file} is not a capture. Make one with \`wildgate record\`.`],
    [
      good.replace('"formatVersion":1', '"formatVersion":99'),
      `The capture ${file} has format 99, and this wildgate reads up to 1. Upgrade wildgate, or record it again.`,
    ],
    [good.replace('"status":200', '"status":"ok"'), /is damaged: log\.entries\[0\]\.response\.status/],
    [good.replace('"line":"{', '"line":"'), /is damaged: .*_events\[0\]\.line: expected JSON/],
  ];
  for (const [text, message] of refusals) {
    await writeFile(file, text);
    const error = await readCapture(file).catch((error: unknown) => error);
    t.ok(error instanceof SettingsError);
    assertText(t, (error as Error).message, message);
  }
  const missing = join(dir, 'missing.har');
  t.equal(
    await rejectionOf(readCapture(missing)),
    `Cannot read the capture ${missing}: ENOENT: no such file or directory, open '${missing}'.`,
  );
});
