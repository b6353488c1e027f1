// A run's measurements are preserved regardless of how the process terminates.
import { appendFileSync, cpSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { resolvePackagePath } from '../core/paths.ts';
import { CLI, exportRunCsv, runCli, SHORT_RUN_FLAGS, startCli } from '../testing/drive.ts';
import { buildAppCommand, createTempDirectory, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const LONG_RUN_FLAGS = ['--tool', 'echo', '--rate', '100', '--duration', '10m', '--warmup', '0', '--out', 'o'];

test.each([
  ['SIGKILL', (child) => child.kill('SIGKILL')],
  ['SIGTERM to the group, as from timeout', (child) => process.kill(-child.pid, 'SIGTERM')],
  ['a closed terminal', (child) => process.kill(-child.pid, 'SIGHUP')],
  ['a second Ctrl-C', (child) => child.kill('SIGINT') && sleep(1200).then(() => child.kill('SIGINT'))],
])('after %s the run loads, is reported as interrupted, and has all but its last second', async (cause, terminate) => {
  // A call that never completes blocks the graceful shutdown after the first Ctrl-C.
  const onCall = ({ reply, message }) => (cause.includes('second') && message.id === 150) || reply(TEXT_RESULT);
  const { url, calls } = await startMockServer({ onCall });
  const { child, done, cwd } = startCli(['load', url, ...LONG_RUN_FLAGS], { detached: true });
  await expect.poll(() => calls().length, { timeout: 20_000 }).toBeGreaterThan(250);
  await terminate(child);
  await done;
  const [{ ok, failed }] = await exportRunCsv(join(cwd, 'o'));
  expect([calls().length - ok < 160, failed]).toEqual([true, 0]);
  await runCli(['report', 'o'], { cwd });
  expect(readFileSync(join(cwd, 'o', 'report.html'), 'utf8')).toContain('was interrupted');
});

test('a scenario that is killed in the middle of a long trial keeps that trial’s calls', async () => {
  const flags = ['--server', buildAppCommand(), '--tool', 'echo', '--duration', '10m', '--out', 'o'];
  const { child, done, cwd } = startCli(['run', 'soak', ...flags]);
  await expect.poll(() => readFileSync(join(cwd, 'o', 'journal.ndjson'), 'utf8'), { timeout: 20_000 }).toContain('"ok"');
  child.kill('SIGKILL');
  await done;
  expect(await exportRunCsv(join(cwd, 'o'))).toMatchObject([
    { scenario: 'soak', failed: 0, problems: expect.stringContaining('interrupted') },
  ]);
});

test('a slice holds each tool’s histogram, the offered rate and a wall-clock time', async () => {
  const { url } = await startMockServer();
  const startMs = Date.now();
  const { cwd } = await runCli(['load', url, '--tool', 'echo', '--stages', '1s:200', '--out', 'o']);
  const { slices } = JSON.parse(readFileSync(join(cwd, 'o', 'records', 'load.ndjson'), 'utf8')).phases[0].load;
  expect(slices.map(({ offeredPerSec }) => offeredPerSec)).toEqual([25, 75, 125, 175]);
  expect(slices.every(({ epochMs, tools }) => epochMs > startMs && epochMs < Date.now() && tools.echo.buckets.length > 0)).toBe(true);
});

test('a full disk logs one error, and the results are still printed', async () => {
  const { url } = await startMockServer();
  const command = ['sh', '-c', 'ulimit -f 4; exec "$@"', 'sh', ...CLI];
  const { code, json, stderr } = await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, '--duration', '3s'], { command });
  expect([code, json.calls.ok, stderr.match(/cannot be written/g).length]).toEqual([4, 120, 1]);
  expect(stderr).not.toMatch(/\n\s+at /);
});

test('a truncated or foreign record file is reported, and the report is unchanged', async () => {
  const { url } = await startMockServer();
  const cwd = createTempDirectory();
  for (const out of ['a', 'b']) await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, '--out', out], { cwd });
  const [records, foreign] = ['a', 'b'].map((out) => join(cwd, out, 'records', 'load.ndjson'));
  const [original, report] = [readFileSync(records, 'utf8'), readFileSync(join(cwd, 'a', 'report.html'), 'utf8')];
  for (const [text, expectedMessage] of [
    [original.slice(0, 500), /load.ndjson is truncated/],
    ['', /load.ndjson is truncated/],
    [readFileSync(foreign), /load.ndjson belongs to another run/],
    ['{"level":"info"}\n', /load.ndjson is not a record file/],
  ]) {
    writeFileSync(records, text);
    expect(await runCli(['report', 'a'], { cwd })).toMatchObject({ code: 2, stderr: expect.stringMatching(expectedMessage) });
    expect(readFileSync(join(cwd, 'a', 'report.html'), 'utf8')).toBe(report);
  }
  writeFileSync(records, original.replaceAll('\n', '\r\n'));
  appendFileSync(records, '\n');
  expect((await runCli(['report', 'a'], { cwd })).code).toBe(0);
});

test('a truncated record file of format 1 is also reported', async () => {
  const directory = createTempDirectory();
  cpSync(resolvePackagePath('bench', 'testing', 'format-1', 'load'), directory, { recursive: true });
  writeFileSync(join(directory, 'report.html'), 'A good report');
  writeFileSync(join(directory, 'records', 'load.ndjson'), '{"arm":"load","rep');
  expect(await runCli(['report', directory])).toMatchObject({ code: 2, stderr: expect.stringContaining('load.ndjson is truncated') });
});

test('a deleted working directory causes an error, not a hang', async () => {
  const { url } = await startMockServer();
  const cwd = createTempDirectory();
  const { done } = startCli(['load', url, '--tool', 'echo'], { cwd, command: ['sh', '-c', 'sleep 0.2; exec "$@"', 'sh', ...CLI] });
  rmdirSync(cwd);
  expect(await Promise.race([done, sleep(10_000, 'hung')])).toMatchObject({ code: 2, stderr: expect.stringContaining('no longer exists') });
});
