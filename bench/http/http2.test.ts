// HTTP/2-specific behaviour. bench/load/server-behaviour.test.ts has the contract test for both transports.
import { constants, createServer } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { sendTestLoad } from '../testing/drive.ts';
import { startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const highRateLoad = { target: { http2: true }, ratePerSec: 400, pacing: 'steady', durationMs: 500, clients: 1 };
const ALL_OK = { scheduled: 200, ok: 200, failed: {} };

test('a GOAWAY after every tenth call loses none, and runs none twice', async () => {
  const onCall = async ({ request, message, reply }) => {
    if (message.id % 10 === 9) request.stream.session.close();
    reply(await sleep(10, TEXT_RESULT));
  };
  const { url, calls } = await startMockServer({ http2: true, onCall });
  expect([(await sendTestLoad(url, highRateLoad)).calls, calls().length]).toEqual([ALL_OK, 200]);
});

test('a server that allows two streams gets more connections, and no call waits for one', async () => {
  const create = (handler) => createServer({ settings: { maxConcurrentStreams: 2 } }, handler);
  const { url } = await startMockServer({ create, onCall: ({ reply }) => sleep(100).then(() => reply(TEXT_RESULT)) });
  const { calls, latencyMs } = await sendTestLoad(url, highRateLoad);
  // On one connection the last call would wait for ten seconds.
  expect([calls, latencyMs.max < 2000]).toEqual([ALL_OK, true]);
});

test.each([
  ['NGHTTP2_REFUSED_STREAM', { ok: 1, failed: {} }],
  ['NGHTTP2_INTERNAL_ERROR', { ok: 0, failed: { network: 1 } }],
  ['NGHTTP2_NO_ERROR', { ok: 0, failed: { network: 1 } }],
])('a stream that is reset once with %s gives %j', async (code, outcome) => {
  let attemptCount = 0;
  const onCall = ({ request, reply }) => (attemptCount++ === 0 ? request.stream.close(constants[code]) : reply(TEXT_RESULT));
  const { url } = await startMockServer({ http2: true, onCall });
  expect((await sendTestLoad(url, { target: { http2: true }, maxArrivals: 1 })).calls).toEqual({ scheduled: 1, ...outcome });
});
