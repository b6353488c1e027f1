// `npm run sustained`: checks the rate that `capacity` advises for real servers against separate, longer runs on fresh processes.
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { printTable, progress } from '../../cli/terminal.ts';
import { createIntegerParser } from '../../cli/value-parsers.ts';
import { EXIT } from '../../core/errors.ts';
import { createSlug, formatDuration, formatNumber } from '../../core/format.ts';
import { createRange } from '../../core/lists.ts';
import { resolvePackagePath } from '../../core/paths.ts';
import type { Json } from '../../http/exchange.ts';
import { formatThresholdValue } from '../../judging/gates.ts';
import type { InstalledServer } from '../install.ts';
import { installServers, NO_TELEMETRY_ENV } from '../install.ts';

const VERIFICATION = { duration: '60s', overloadFactor: 1.4 };
/** Other programs fill every core twice: while the limits are measured, and during the open-loop trials. */
const BUSY = { durationMs: 3000, startsMs: [12_000, 75_000] };

const flags = new Command('npm run sustained --')
  .option('--seeds <n>', 'runs of each server on an idle host', createIntegerParser(0, 100), 3)
  .option('--busy-seeds <n>', 'further runs, in which other programs fill every core twice for 3 s', createIntegerParser(0, 100), 1)
  .option('--first-seed <n>', 'the seed of the first run', createIntegerParser(0, 999), 1)
  .option('--only <pattern>', 'servers whose name matches')
  .option('--out <dir>', 'where the runs are saved', `results/sustained-${Date.now()}`)
  .parse()
  .opts<{ seeds: number; busySeeds: number; firstSeed: number; only?: string; out: string }>();

function runCli(server: InstalledServer, command: string, seed: number, runName: string, extraFlags: string[] = []): Promise<Json> {
  const outputDirectory = resolve(join(flags.out, `${createSlug(server.name)}-${seed}-${runName}`));
  const commonFlags = ['--server', server.start, '--workload', 'workload.yaml', '--threshold', server.threshold as string];
  const parameters = [
    resolvePackagePath('dist', 'cli.js'),
    command,
    ...commonFlags,
    '--seed',
    String(seed),
    '--out',
    outputDirectory,
    '--json',
    ...extraFlags,
  ];
  const { promise, resolve: resolveJson, reject } = Promise.withResolvers<Json>();
  execFile(process.execPath, parameters, { cwd: server.directory, env: { ...process.env, ...NO_TELEMETRY_ENV } }, (error, stdout) =>
    stdout ? resolveJson(JSON.parse(stdout)) : reject(error),
  );
  return promise;
}

const fillCores = (): ChildProcess[] =>
  createRange(availableParallelism()).map(() =>
    spawn(process.execPath, ['-e', `for (const endMs = Date.now() + ${BUSY.durationMs}; Date.now() < endMs; );`]),
  );

async function verifyServer(server: InstalledServer, seed: number, isBusy: boolean): Promise<{ isCorrect: boolean; cells: string[] }> {
  const searchEnded = new AbortController();
  for (const startMs of isBusy ? BUSY.startsMs : []) sleep(startMs, undefined, searchEnded).then(fillCores, () => {});
  const startMs = performance.now();
  const { capacityPerSec, modelMatched } = await runCli(server, 'capacity', seed, 'capacity');
  searchEnded.abort();
  const cells = [
    `${server.name} ${server.version}`,
    `${seed}${isBusy ? ', busy host' : ''}`,
    formatDuration(performance.now() - startMs),
    String(modelMatched),
  ];
  if (!capacityPerSec) return { isCorrect: false, cells: [...cells, 'none', '', ''] };
  async function verifyRate(factor: number): Promise<{ isMet: boolean; text: string }> {
    const loadFlags = ['--rate', String(factor * capacityPerSec), '--duration', VERIFICATION.duration];
    // Another seed, so that the arrivals are independent of the search's.
    const { thresholds } = await runCli(server, 'load', 1000 + seed, `load-${factor}`, loadFlags);
    const isMet = thresholds.every(({ held }: Json) => held);
    return { isMet, text: `${isMet ? 'met' : 'missed'}: ${formatThresholdValue(thresholds[0])}` };
  }
  const [advised, overloaded] = [await verifyRate(1), await verifyRate(VERIFICATION.overloadFactor)];
  return { isCorrect: advised.isMet && !overloaded.isMet, cells: [...cells, formatNumber(capacityPerSec), advised.text, overloaded.text] };
}

const { subjects, leftOut } = await installServers('sustained', progress.line);
for (const { arm, reason } of leftOut) progress.line(`${arm} is skipped: ${reason}`);
const rows: string[][] = [];
for (const seedIndex of createRange(flags.seeds + flags.busySeeds)) {
  for (const server of subjects.filter(({ name }) => new RegExp(flags.only ?? '', 'i').test(name))) {
    const { isCorrect, cells } = await verifyServer(server, flags.firstSeed + seedIndex, seedIndex >= flags.seeds);
    progress.line(cells.join(' | '));
    rows.push([...cells, isCorrect ? 'yes' : 'NO']);
    if (!isCorrect) process.exitCode = EXIT.failed;
  }
}
printTable({
  columns: [
    'server',
    'seed',
    'search',
    'model matched',
    'advised calls/s',
    'at that rate',
    `at ${VERIFICATION.overloadFactor} times`,
    'correct',
  ],
  rows,
});
