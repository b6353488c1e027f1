// `npm run league`: installs every subject of servers/league and measures each revision that it speaks.
import { availableParallelism } from 'node:os';
import { Command } from 'commander';
import { parseObjectives } from '../../capacity/objectives.ts';
import { bisectRate } from '../../capacity/search/bisect.ts';
import { runChecks } from '../../check/checks.ts';
import { concludeRun, finishRun } from '../../cli/finish.ts';
import { createInterruptSignal } from '../../cli/interruption.ts';
import { printError, progress } from '../../cli/terminal.ts';
import { createIntegerParser } from '../../cli/value-parsers.ts';
import { LEAGUE_SCENARIO } from '../../compare/league-analysis.ts';
import { getErrorMessage } from '../../core/errors.ts';
import { resolvePackagePath } from '../../core/paths.ts';
import { findBinary } from '../../fleet/runtimes/local.ts';
import type { LoadSpec } from '../../generator/spec.ts';
import { goodputPerSec } from '../../metrics/calls.ts';
import type { ExperimentTarget, ProbedTarget, TrialContext } from '../../runner/experiment.ts';
import { createDirectArm, getProtocol } from '../../runner/experiment.ts';
import type { Experiment } from '../../runner/runner.ts';
import { type ExperimentRunner, runExperiment } from '../../runner/runner.ts';
import { warmUpUntilSteadyState } from '../../scenarios/warm-up.ts';
import { readWorkloadFile } from '../../workload/file.ts';
import { type InstalledServer, installServers, NO_TELEMETRY_ENV } from '../install.ts';

const OBJECTIVE = { thresholds: ['p99<100ms'], p99Ms: 100, maxErrorShare: 0.001 };
/** On one core a compiler competes with the calls, so Node needs this many before its rate shows whether it is steady. */
const WARMUP = { concurrency: 16, maxArrivals: 8000, durationMs: 8000 };
const PEAK = { concurrency: 64, durationMs: 1500 };
/** Light for the slowest subject too. */
const EQUAL_LOAD = { ratePerSec: 100, durationMs: 1500 };
const SEARCHED = { from: 0, first: 0.6, to: 1, steps: 4 };
/** Calls that arrive one by one make V8 compile again, and that stall would fail the first trial. */
const OPEN_WARMUP_MS = 2000;
const TRIAL = { durationMs: 1200, warmupMs: 600 };
const WEIGHED_SESSIONS = 500;

const flags = new Command('npm run league --')
  .option('--rounds <n>', 'fresh processes of each subject', createIntegerParser(1, 100), 4)
  .option('--seed <n>', 'random seed of the arrival schedule', createIntegerParser(0, 1_000_000), 1)
  .option('--only <pattern>', 'subjects whose name matches')
  .option('--out <dir>', 'the run directory')
  .parse()
  .opts<{ rounds: number; seed: number; only?: string; out?: string }>();

const workload = readWorkloadFile(resolvePackagePath('servers', 'league', 'workload.yaml'));
const BASE_LOAD = { workload, concurrency: 1, durationMs: 1000, clients: 32 };
const isPinned = findBinary('taskset') !== null && availableParallelism() > 1;
const { subjects, leftOut } = await installServers('league', progress.line);

const readMemoryBytes = async ({ fleet }: TrialContext): Promise<number> =>
  (await fleet?.replica(0).slot.usage())?.memoryBytes ?? Number.NaN;

function createTarget({ name, start, directory }: InstalledServer): ExperimentTarget {
  const command = `cd "$SUBJECT_DIRECTORY" && exec ${isPinned ? `taskset -c ${availableParallelism() - 1} ` : ''}${start}`;
  return { name, access: {}, own: { launch: { command }, path: '/mcp', env: { ...NO_TELEMETRY_ENV, SUBJECT_DIRECTORY: directory } } };
}

/** One for each revision that the subject supports. */
async function createPlans(runner: ExperimentRunner, target: ProbedTarget) {
  const { name, preflight } = target;
  const { version, backend = '' } = subjects.find((subject) => subject.name === name) as InstalledServer;
  const procedure = ({ localSpec }: TrialContext) => runChecks((localSpec as LoadSpec).target, { workload, replicaHeader: 'x-replica' });
  const result = await runner.runTrial({ arm: name, target, load: BASE_LOAD, procedure }, -1);
  const listCheckIds = (expected: string): string =>
    result?.checks.flatMap(({ id, status }) => (status === expected ? id : [])).join(', ') ?? '';
  const tags = { subject: name, version, backend, checksFailed: listCheckIds('fail'), checksWarned: listCheckIds('warn') };
  return (preflight?.eras ?? []).map((era) => {
    const protocol = getProtocol(era, preflight?.issuesSessions ?? false);
    const arm = `${name}, ${era === 'stateless' ? '2026' : protocol === 'session' ? '2025' : '2025 sessionless'}`;
    runner.record.arms.push({ ...createDirectArm(arm, target, tags), protocol });
    const measureSubject = (trial: TrialContext) => measureSubjectOnce(trial, protocol === 'session');
    return { arm, target, load: { ...BASE_LOAD, era }, roundCount: flags.rounds, procedure: measureSubject };
  });
}

async function measureSubjectOnce(trial: TrialContext, issuesSessions: boolean): Promise<void> {
  const idleBytes = await readMemoryBytes(trial);
  const first = await trial.measure('first', { maxArrivals: 1, clients: 1, lazySessions: true }, { skipsUsage: true });
  const startMs = (trial.startMs ?? 0) + (first.load.histograms.latency?.maxUs ?? Number.NaN) / 1000;
  if (issuesSessions) {
    const before = await readMemoryBytes(trial);
    const sample = async () => ({ bytesPerSession: ((await readMemoryBytes(trial)) - before) / WEIGHED_SESSIONS });
    await trial.measure('sessions', { maxArrivals: 1, clients: WEIGHED_SESSIONS }, { sample, purpose: 'counts' });
  }
  await trial.send(WARMUP);
  await warmUpUntilSteadyState((durationMs) => trial.send({ concurrency: WARMUP.concurrency, durationMs }));
  const fullPerSec = goodputPerSec((await trial.measure('peak', PEAK, { purpose: 'cost' })).load);
  await trial.send({ ratePerSec: SEARCHED.first * fullPerSec, durationMs: OPEN_WARMUP_MS });
  await bisectRate(SEARCHED, parseObjectives(OBJECTIVE), (share) =>
    trial.measure('trial', { ...TRIAL, ratePerSec: share * fullPerSec }, { purpose: 'capacity', sample: async () => ({ fullPerSec }) }),
  );
  await trial.measure('main', EQUAL_LOAD, { sharesArrivals: true, sample: async () => ({ startMs, idleBytes }) });
}

const experiment: Experiment = {
  name: LEAGUE_SCENARIO.name,
  label: 'MCP servers, side by side',
  targets: subjects.filter(({ name }) => new RegExp(flags.only ?? '').test(name)).map(createTarget),
  workload,
  objective: OBJECTIVE,
  settings: { isPinned },
  preflight: { eras: ['stateless', 'session'], allEras: true },
  onPreflightError: ({ name }, error) =>
    leftOut.push({ arm: name, reason: `it does not run on this machine: ${getErrorMessage(error).split('\n')[0]}` }),
  async execute(runner, targets) {
    const { run } = runner.writer;
    run.command = `npm run league -- --seed ${flags.seed} --rounds ${flags.rounds}`;
    run.environment.server = 'The subjects of servers/league';
    runner.beginScenario({ ...LEAGUE_SCENARIO, arms: [], leftOut });
    const plans = [];
    for (const target of targets) plans.push(...(await createPlans(runner, target)));
    runner.writer.saveManifest();
    await runner.runRounds(plans);
  },
};
const options = {
  ...flags,
  runtime: 'local' as const,
  generatorCount: 1,
  generatorLifetimeMs: 0,
  reporter: progress,
  onWriteFailure: printError,
};
process.exit(concludeRun(await runExperiment(experiment, { ...options, signal: createInterruptSignal() }, finishRun), false, () => {}));
