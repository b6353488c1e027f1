// Bad usage is refused before anything is sent or written. These run the commands in this process.
import { CommanderError } from 'commander';
import { expect, test } from 'vitest';
import { EXIT } from '../core/errors.ts';
import { resolvePackagePath } from '../core/paths.ts';
import { readAllFiles, runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { createTempDirectory, startMockServer } from '../testing/servers.ts';
import { buildProgram } from './program.ts';

/** Resolves to the exit code and message, and to the text of every file that the command wrote. */
async function runInProcess(args) {
  const [directory, previous] = [createTempDirectory(), process.cwd()];
  const program = buildProgram(() => {});
  for (const command of program.commands) command.configureOutput({ outputError() {} });
  process.chdir(directory);
  const error = await program
    .parseAsync(args, { from: 'user' })
    .catch((thrown) => thrown)
    .finally(() => process.chdir(previous));
  return [error instanceof CommanderError ? EXIT.usage : error.exitCode, error.message, readAllFiles(directory)];
}

test.each([
  [['run', 'failovr'], /Did you mean failover/],
  [['run', 'failover', '--repeats', 'spike=3'], /spike, which is not in this run/],
  [['run', '--replicas', '0'], /from 1 to 64/],
  [['run', 'failover', '--replicas', '1,2'], /only scaling/],
  [['run', '--server', 'true'], /--tool NAME/],
  [['run', 'auth', '--server', 'true', '--tool', 'a'], /only on the reference server/],
  [['run', '--server', 'true', '--tool', 'a', '--runtime', 'docker'], /Use --image/],
  [['run', '--cpus', '0.5', '--runtime', 'local'], /requires containers/],
  [['run', 'overhead', '--replicas', '2'], /--replicas would have no effect: overhead does not/],
  [['run', 'cold-start', '--rate', '5'], /--rate would have no effect/],
  [['run', 'overhead', '--p99', '1s'], /--p99 would have no effect/],
  [['run', 'failover', '--path', '/a'], /--path would have no effect/],
  [['check', 'http://127.0.0.1:1/mcp', '--path', '/a'], /--path would have no effect/],
  [['plan', resolvePackagePath('results', 'reference'), '--rate', '9', '--runtime', 'local'], /--runtime would have no effect.*--verify/],
  [['load', 'http://127.0.0.1:1/mcp', '--tool', 'a', '--tool', 'b'], /--tool was given twice/],
  [['load', 'http://127.0.0.1:1/mcp', '--tool', 'a', '--stages', '20h:1,5h:1'], /exceeds 24h/],
  [['report', '.'], /not a run directory/],
  [['check'], /either a URL/],
  [['compare', '--server', 'true', '--tool', 'a'], /two or more/],
  [['compare', '--server', 'true', '--server', 'true', '--label', 'one', '--tool', 'a'], /one --label for each/],
  [['compare', 'a', 'b', '--rate', '5'], /--rate would have no effect/],
  [['run', 'scaling', '--threshold', 'max<2s'], /cannot set a capacity/],
  [['run', 'overhead', '--on-session-lost', 'never'], /would have no effect/],
  [['load', '--tool', 'a'], /either a URL/],
  [['load', 'http://127.0.0.1:1/mcp', '--tool', 'a', '--cpus', '1'], /--cpus would have no effect/],
])('%j exits 2 and writes nothing', async (args, message) => {
  expect(await runInProcess(args)).toEqual([2, expect.stringMatching(message), '']);
});

test.each([
  [['--rate', '-1'], /--rate/],
  [['--duration', '10'], /with its unit/],
  [['--concurrency', '2'], /cannot be used with/],
  [['--rate', '900000'], /over the limit/],
  [['--args', '[1]'], /JSON object/],
  [['--threshold', 'p99<50'], /Write it like/],
  [['--threshold', 'other:p99<50ms'], /names no step/],
  [['-H', 'X: a\r\nY: b'], /not valid/],
  [['--token-env', 'NOT_SET_ANYWHERE'], /empty or not set/],
])('load %j exits 2 before anything is sent or written', async (flags, message) => {
  const { url, seen } = await startMockServer();
  expect([await runInProcess(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, ...flags]), seen]).toEqual([
    [2, expect.stringMatching(message), ''],
    [],
  ]);
});

test.each([[['list', '--no-such-flag']], [['check']]])('the program exits 2 for %j', async (args) => {
  expect(await runCli(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(/^error: /) });
});
