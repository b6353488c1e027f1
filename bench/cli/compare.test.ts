import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';

import { runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { createTempDirectory, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

test('too few rounds give an inconclusive result', async () => {
  const urls = [await startMockServer(), await startMockServer()].flatMap(({ url }) => ['--url', url]);
  const { code, json } = await runCli([
    'compare',
    ...urls,
    '--tool',
    'echo',
    '--rate',
    '50',
    '--rounds',
    '2',
    '--duration',
    '300ms',
    '--json',
  ]);
  expect([code, json.changes]).toEqual([3, []]);
});

test('saved runs show a regression, an improvement when swapped, and no change between a run and itself', async () => {
  const cwd = createTempDirectory();
  for (const ms of [100, 300]) {
    const { url } = await startMockServer({ onCall: ({ reply }) => sleep(ms).then(() => reply(TEXT_RESULT)) });
    await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS.with(3, '2s'), '--out', `${ms}`], { cwd });
  }
  const runCompare = (a, b) => runCli(['compare', a, b, '--json'], { cwd });
  const [worse, better, same] = await Promise.all([runCompare('100', '300'), runCompare('300', '100'), runCompare('100', '100')]);
  expect([worse.code, worse.json.changes[0].verdict, better.json.changes[0].verdict, same.json.changes]).toEqual([
    1,
    'regression',
    'improvement',
    [],
  ]);
  expect(worse.json.warnings).toEqual([expect.stringContaining('server differs')]);
});
