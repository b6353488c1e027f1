// What could not be measured is exit 3, and a slow call neither hides that nor delays it.

import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readJunit, runCli, startCli } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { startDelayedServer, startFailingServer, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const COMPARE_FLAGS = ['--tool', 'echo', '--rate', '40', '--duration', '300ms', '--json'];

test('compare is inconclusive when every call fails on both sides', async () => {
  const urls = [await startFailingServer(), await startFailingServer()].flatMap(({ url }) => ['--url', url]);
  const { code, json } = await runCli(['compare', ...urls, ...COMPARE_FLAGS, '--rounds', '4']);
  expect([code, json.figures.map(({ verdict }) => verdict)]).toEqual([3, ['undecided']]);
});

test('compare reports no improvement over a baseline that has exited, and stops', async () => {
  const baseline = await startMockServer({
    onCall: ({ reply, response }) => (baseline.calls().length > 3 ? response.destroy() : reply(TEXT_RESULT)),
  });
  const { code, json } = await runCli([
    'compare',
    '--url',
    baseline.url,
    '--url',
    (await startMockServer()).url,
    ...COMPARE_FLAGS,
    '--budget',
    '20s',
  ]);
  expect([code, json.changes]).toEqual([3, []]);
});

test('compare is inconclusive where a capacity that it was asked for is not measured', async () => {
  const urls = [await startDelayedServer(100), await startDelayedServer(100)].flatMap(({ url }) => ['--url', url]);
  const flags = ['--rounds', '3', '--tolerance', '100%', '--threshold', 'p99<1s', '--budget', '3s', '--out', 'o'];
  const { code, cwd } = await runCli(['compare', ...urls, ...COMPARE_FLAGS, ...flags]);
  expect([code, await readJunit(cwd)]).toEqual([3, expect.stringMatching(/name="capacity of[^>]*><skipped/)]);
});

test('compare replaces a generator that exits, and says so once', async (context) => {
  skipUnlessAvailable(context, 'linux');
  const [first, second] = [await startMockServer(), await startMockServer()];
  const { child, done } = startCli(['compare', '--url', first.url, '--url', second.url, ...COMPARE_FLAGS, '--budget', '10s']);
  await expect.poll(() => first.calls().length, { timeout: 20_000, interval: 10 }).toBeGreaterThan(3);
  process.kill(Number(readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8')), 'SIGKILL');
  const { code, json, stderr } = await done;
  expect([code === 0, json.voided.length, stderr.split('\n').length < 30]).toEqual([false, 1, true]);
});

test.for(['capacity', 'check', 'compare'])('%s stops at a preflight call that times out, and names --timeout', async (command) => {
  const { url, calls } = await startDelayedServer(60_000);
  const target = command === 'compare' ? ['--url', url, '--url', url] : [url];
  const { code, stderr } = await runCli([command, ...target, '--tool', 'echo', '--timeout', '1s']);
  expect([code, stderr, calls().length]).toEqual([3, expect.stringContaining('--timeout'), 1]);
});

test('capacity ends with its --budget while a slow call is in flight, and prints progress meanwhile', async () => {
  const { url } = await startDelayedServer(60_000);
  const { code, stderr } = await runCli(['capacity', url, '--tool', 'echo', '--timeout', '90s', '--budget', '11s']);
  expect([code, stderr]).toEqual([3, expect.stringMatching(/still running.*--timeout.*--budget/s)]);
});

test('capacity obeys SIGTERM without waiting for a slow call', async () => {
  const { url, calls } = await startMockServer({ onCall: ({ reply }) => calls().length === 1 && reply(TEXT_RESULT) });
  const { child, done } = startCli(['capacity', url, '--tool', 'echo', '--timeout', '10m']);
  await expect.poll(() => calls().length, { timeout: 20_000 }).toBe(2);
  child.kill('SIGTERM');
  expect(await Promise.race([done, sleep(20_000, 'still running', { ref: false })])).toMatchObject({ code: 130 });
});
