// Generator and host limits are never attributed to the server.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { CLI, runCli } from '../testing/drive.ts';
import { createTempDirectory, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

test('a generator out of file descriptors makes the gates unknown, and names the limit', async () => {
  const { url } = await startMockServer({ onCall: ({ reply }) => sleep(500).then(() => reply(TEXT_RESULT)) });
  const command = ['sh', '-c', 'ulimit -n 100; exec "$@"', 'sh', ...CLI];
  const flags = ['--tool', 'echo', '--rate', '400', '--duration', '1s', '--warmup', '0', '--threshold', 'errors<1%', '--json'];
  const { code, json, stderr } = await runCli(['load', url, ...flags], { command });
  expect([code, Object.keys(json.calls.failed), json.thresholds[0].held]).toEqual([3, ['unsent'], null]);
  expect(stderr).toContain('ulimit');
});

test('goodput equals the offered rate on every seed for a steady mix of fast and slow calls', async () => {
  const onCall = ({ message, reply }) => sleep(message.params.name === 'slow' ? 2000 : 5).then(() => reply(TEXT_RESULT));
  const { url } = await startMockServer({ onCall });
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'w.yaml'), 'mix:\n  - tool: quick\n  - tool: slow\n');
  const flags = ['--workload', 'w.yaml', '--rate', '20', '--pacing', 'steady', '--duration', '3s', '--warmup', '0', '--json'];
  const runs = await Promise.all(['1', '2', '3', '4', '5', '6'].map((seed) => runCli(['load', url, ...flags, '--seed', seed], { cwd })));
  for (const { json } of runs) expect([json.goodputPerSec, json.calls.ok / (json.elapsedMs / 1000)]).toEqual([20, 20]);
});
