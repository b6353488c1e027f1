import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { createRange } from '../core/lists.ts';
import { resolvePackagePath } from '../core/paths.ts';
import { GeneratorPool } from '../generator/generators.ts';
import { spawnGenerator } from '../generator/remote.ts';
import { summarizePhase } from '../metrics/summary.ts';
import { conversation } from '../workload/types.ts';
import { createTempDirectory } from './servers.ts';
import { addCleanup } from './test-context.ts';

/** Sends load with real generator processes. By default five calls of `echo`, one after the other. */
export async function sendTestLoad(url, overrides = {}, { workers = 1, ...hooks } = {}) {
  const generators = new GeneratorPool(createRange(workers).map(spawnGenerator));
  const defaultExecutor = overrides.ratePerSec || overrides.stages ? {} : { concurrency: 1, maxArrivals: 5 };
  const spec = {
    era: 'stateless',
    seed: 1,
    workload: conversation({ tool: 'echo' }),
    durationMs: 20_000,
    ...defaultExecutor,
    ...overrides,
    target: { url, ...overrides.target },
  };
  const { load } = await generators.run(spec, hooks).finally(() => generators.end());
  const summary = summarizePhase({ load, faults: [], usage: {}, values: {}, problems: [] }, '');
  const { byStatus, byCode, ...calls } = summary.calls;
  return { ...summary, load, calls, byStatus, byCode };
}

export const CLI = [process.execPath, resolvePackagePath('dist', 'cli.js')];

export function startCli(args, { env = {}, cwd = createTempDirectory(), command = CLI, detached = false } = {}) {
  const child = spawn(command[0], [...command.slice(1), ...args], { cwd, detached, env: { ...process.env, ...env } });
  addCleanup(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].on('data', (bytes) => Object.assign(output, { [name]: output[name] + bytes }));
  const done = once(child, 'close').then(([code]) => ({
    code,
    cwd,
    ...output,
    json: args.includes('--json') && output.stdout ? JSON.parse(output.stdout) : undefined,
  }));
  return { child, output, done, cwd };
}

/** Runs the built CLI in an empty directory. */
export const runCli = (args, options) => startCli(args, options).done;

/** A saved run's phases, as exported by `report --format csv`. */
export async function exportRunCsv(directory) {
  await runCli(['report', directory, '--format', 'csv']);
  return parse(readFileSync(join(directory, 'report.csv')), { columns: true, cast: true });
}

export const SHORT_RUN_FLAGS = ['--rate', '40', '--duration', '500ms', '--warmup', '0', '--pacing', 'steady', '--clients', '4', '--json'];

export const readAllFiles = (directory) =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'utf8'))
    .join('\n');

/** Of the run in the directory `o`. */
export async function readJunit(cwd) {
  await runCli(['report', 'o', '--format', 'junit'], { cwd });
  return readFileSync(join(cwd, 'o', 'junit.xml'), 'utf8');
}
