import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { sleepUntil } from '../core/clock.ts';
import { mergeHistograms } from '../metrics/calls.ts';
import { sendTestLoad } from '../testing/drive.ts';
import { startFleet, startMockServer, TEXT_RESULT } from '../testing/servers.ts';
import { conversation } from '../workload/types.ts';
import { GeneratorPool } from './generators.ts';
import { GeneratorExitError, spawnGenerator } from './remote.ts';

test('a 1 s stall is included in the latency of every call scheduled during it', async () => {
  const fleet = await startFleet({ server: { implementation: 'bare' } });
  const during = (origin) => sleepUntil(origin + 500).then(() => fleet.replica(0).slot.freeze(1000, () => {}));
  const { load, calls } = await sendTestLoad(fleet.url, { ratePerSec: 100, pacing: 'steady', durationMs: 2000, clients: 1 }, { during });
  const histogram = mergeHistograms([load]);
  const countSlowerThan = (ms) =>
    Array.from({ length: 200 }, (_, rank) => histogram.getQuantileMs((rank + 1) / 200)).filter((value) => value > ms).length;
  expect(calls).toEqual({ scheduled: 200, ok: 200, failed: {} });
  // A call scheduled t ms into the stall waits the remaining 1000 - t ms. Draining the backlog can only add to that.
  for (const [ms, expected] of [
    [100, 90],
    [500, 50],
    [900, 10],
  ]) {
    expect(countSlowerThan(ms)).toBeGreaterThanOrEqual(expected - 2);
    expect(countSlowerThan(ms)).toBeLessThan(expected + 25);
  }
});

test.each([
  ['stateless', 'json'],
  ['stateless', 'sse'],
  ['session', 'json'],
  ['session', 'sse'],
  ['sessionless', 'json'],
])('the generator’s call count equals the server’s: %s, %s', async (protocol, reply) => {
  const fleet = await startFleet({ protocol, server: { reply } });
  const era = protocol === 'stateless' ? protocol : 'session';
  const { calls, sessions } = await sendTestLoad(fleet.url, { era, ratePerSec: 200, durationMs: 500, clients: 7 });
  expect(calls.ok).toBe(calls.scheduled);
  expect(sessions.opened).toBe(protocol === 'session' ? 7 : 0);
  expect(await fleet.replica(0).slot.read('/stats')).toMatchObject({ toolCalls: calls.ok, sessions: 0 });
});

test('three workers send the same calls as one, and measure the same known delay', async () => {
  const { url, calls } = await startMockServer({ onCall: ({ reply }) => sleep(100).then(() => reply(TEXT_RESULT)) });
  const spec = { ratePerSec: 150, durationMs: 1000, workload: conversation({ tool: 'echo', args: { key: '{{index}}/{{client}}' } }) };
  const [oneWorker, threeWorkers] = [await sendTestLoad(url, spec), await sendTestLoad(url, spec, { workers: 3 })];
  const keys = calls().map(({ params }) => params.arguments.key);
  expect(threeWorkers.calls).toEqual(oneWorker.calls);
  expect(keys.slice(oneWorker.calls.ok).sort()).toEqual(keys.slice(0, oneWorker.calls.ok).sort());
  for (const { latencyMs } of [oneWorker, threeWorkers]) expect(latencyMs.p50 / 100).toBeCloseTo(1.2, 0);
});

test('byte counts match the socket’s, and call counts exclude the warm-up', async () => {
  const { url, server, calls } = await startMockServer();
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket));
  const { bytes } = await sendTestLoad(url, { workload: conversation({ tool: 'echo', args: { text: 'é€' } }) });
  expect([bytes.requestHead + bytes.requestBody, bytes.replyHead + bytes.replyBody]).toEqual([
    sockets[0].bytesRead,
    sockets[0].bytesWritten,
  ]);
  const addWarmup = await sendTestLoad(url, { ratePerSec: 100, pacing: 'steady', warmupMs: 200, durationMs: 300 });
  expect([addWarmup.calls.scheduled, calls().length - 5]).toEqual([30, 50]);
});

test('goodput under overload equals the server’s capacity', async () => {
  const fleet = await startFleet({ server: { implementation: 'bare', slots: 2, serviceMs: 20 } });
  const { goodputPerSec, calls } = await sendTestLoad(fleet.url, {
    workload: conversation({ tool: 'work' }),
    ratePerSec: 200,
    pacing: 'steady',
    durationMs: 2000,
  });
  expect(calls.ok).toBe(400);
  expect(goodputPerSec / 100).toBeCloseTo(1, 0.6);
});

test('a generator crash fails the trial instead of lowering the call count', async () => {
  const { url } = await startMockServer();
  const children = [spawnGenerator(), spawnGenerator()];
  const generators = new GeneratorPool(children);
  const spec = { target: { url }, era: 'stateless', seed: 1, workload: conversation({ tool: 'echo' }), ratePerSec: 50, durationMs: 2000 };
  await expect(generators.run(spec, { during: async () => void children[1].kill('SIGKILL') })).rejects.toBeInstanceOf(GeneratorExitError);
  generators.end();
});

test.each(['stateless', 'session'])('input requests are answered from the workload: %s', async (protocol) => {
  const fleet = await startFleet({ protocol, server: { tools: ['confirm'], reply: 'sse' } });
  const createWorkload = (ok) => conversation({ tool: 'confirm', answers: { '*': { ok } }, expect: { contains: 'confirmed' } });
  expect((await sendTestLoad(fleet.url, { era: protocol, workload: createWorkload(true) })).calls.ok).toBe(5);
  expect((await sendTestLoad(fleet.url, { era: protocol, workload: createWorkload(false) })).calls.failed).toEqual({ 'wrong-result': 5 });
});

test('a task is polled until it completes or times out', async () => {
  const fleet = await startFleet({ server: { tools: ['job'] } });
  const workload = { ...conversation({ tool: 'job', args: { ms: 200, pollMs: 20 }, expect: { contains: 'done' } }), tasks: true };
  const { calls, load } = await sendTestLoad(fleet.url, { workload, maxArrivals: 2 });
  expect(calls.ok).toBe(2);
  expect(load.counts.polls).toBeGreaterThan(2);
  expect((await sendTestLoad(fleet.url, { workload, maxArrivals: 1, timeoutMs: 100 })).calls.failed).toEqual({ timeout: 1 });
});

test.each([
  ['resend', { scheduled: 5, ok: 5, failed: {} }, 1],
  ['reopen', { scheduled: 5, ok: 4, failed: { 'session-lost': 1 } }, 0],
  ['never', { scheduled: 5, ok: 0, failed: { 'session-lost': 5 } }, 0],
])('a lost session under the policy %s', async (onSessionLost, calls, retries) => {
  const onCall = ({ request, send, reply }) => (request.headers['mcp-session-id'] === 's1' ? send(404, 'gone') : reply(TEXT_RESULT));
  const { url } = await startMockServer({ legacy: true, onCall });
  expect(await sendTestLoad(url, { era: 'session', onSessionLost })).toMatchObject({ calls, retries, sessions: { lost: 1 } });
});

test('a closed loop counts the bytes of whole measured conversations, and none of the warm-up’s', async () => {
  const { url } = await startMockServer({
    onCall: ({ reply }) => sleep(15).then(() => reply({ ...TEXT_RESULT, content: [{ type: 'text', text: 'x'.repeat(50_000) }] })),
  });
  const workload = conversation({ tool: 'echo' }, { tool: 'echo' }, { tool: 'echo' });
  const { bytes, calls } = await sendTestLoad(url, { workload, maxArrivals: 2, warmupMs: 70 });
  expect([calls.ok, Math.floor(bytes.replyBody / 50_000)]).toEqual([6, 6]);
});

test('a closed loop with no warm-up measures a serial server’s throughput, although most calls end after durationMs', async () => {
  const fleet = await startFleet({ server: { implementation: 'bare', slots: 1, serviceMs: 25 } });
  const { goodputPerSec } = await sendTestLoad(fleet.url, {
    workload: conversation({ tool: 'work' }),
    concurrency: 32,
    maxArrivals: undefined,
    durationMs: 500,
  });
  expect(goodputPerSec / 40).toBeCloseTo(1, 0.7);
});

test('slow handshakes run concurrently', async () => {
  let [pendingCount, maxPendingCount] = [0, 0];
  const onAny = async ({ message }) => {
    if (message.method !== 'initialize') return;
    maxPendingCount = Math.max(maxPendingCount, ++pendingCount);
    await sleep(800);
    pendingCount--;
  };
  const { url } = await startMockServer({ legacy: true, onAny });
  await sendTestLoad(url, { era: 'session', ratePerSec: 20, durationMs: 200, clients: 6 });
  expect(maxPendingCount).toBe(5);
});
