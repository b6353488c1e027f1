// Measures subjects in alternating rounds until the comparison is decided.

import { findFastEntries, getCallsPerArrival, removeThinkTime } from '../capacity/search/mix.ts';
import { createSearchTrial } from '../capacity/search/procedure.ts';
import { formatNumber, formatRemainingTime } from '../core/format.ts';
import type { Objectives } from '../core/records.ts';
import type { ProtocolEra } from '../mcp/detect.ts';
import { goodputPerSec } from '../metrics/calls.ts';
import type { ArmLoad, ExperimentTarget, ProbedTarget, TrialContext } from '../runner/experiment.ts';
import { createDirectArm } from '../runner/experiment.ts';
import type { Experiment, ExperimentRunner } from '../runner/runner.ts';
import type { Workload } from '../workload/types.ts';
import { COMPARE_SCENARIO, measureComparison } from './analysis.ts';
import { formatComparisonTitle } from './view.ts';

const WARMUP = { concurrency: 8, durationMs: 500 };
/** With no --rate, the load is half of what this many concurrent clients get from the slowest subject. */
const RATE_PROBE = { concurrency: 32, durationMs: 1000, share: 0.5, maxPerSec: 1000 };
const TRIAL = { minMs: 2500, slowestCallCount: 2 };
const CLIENT_COUNT = 32;
const SHUTDOWN_MS = 1500;
/** Any invalid trial rules out a pass. With this many, a regression is unlikely to be shown either. */
const MAX_INVALID_TRIAL_COUNT = 3;

export interface CompareOptions {
  workload: Workload;
  objective: Objectives;
  eras: ProtocolEra[];
  tolerance: number;
  /** Counts from when the command started, which is the zero of `performance.now()`. */
  budgetMs: number;
  timeoutMs: number;
  roundCount?: number;
  ratePerSec?: number;
  maxPerSec?: number;
  durationMs?: number;
}

const selectFastWorkload = (workload: Workload, { preflight }: ProbedTarget): Workload =>
  removeThinkTime(workload, findFastEntries(workload, preflight?.trialCallsMs ?? []));

async function findRate(runner: ExperimentRunner, targets: ProbedTarget[], load: ArmLoad): Promise<number> {
  let ratePerSec = RATE_PROBE.maxPerSec;
  for (const target of targets) {
    const workload = selectFastWorkload(load.workload, target);
    async function probe({ send }: TrialContext): Promise<number> {
      await send({ workload, ...WARMUP });
      return (
        goodputPerSec(await send({ workload, concurrency: RATE_PROBE.concurrency, durationMs: RATE_PROBE.durationMs })) /
        getCallsPerArrival(workload)
      );
    }
    const throughputPerSec = await runner.runTrial({ arm: target.name, target, load, procedure: probe }, -2);
    if (throughputPerSec) ratePerSec = Math.min(ratePerSec, RATE_PROBE.share * throughputPerSec);
  }
  return Number(ratePerSec.toPrecision(2));
}

/** A rare, slow tool does not set it: that would leave too few rounds to judge the others. Its calls still run to their end. */
function getTrialDurationMs(workload: Workload, targets: ProbedTarget[]): number {
  const typicalMs = targets.flatMap(({ preflight }) => {
    const callsMs = preflight?.trialCallsMs ?? [];
    return findFastEntries(workload, callsMs).map((entry) => callsMs[workload.mix.indexOf(entry)] ?? 0);
  });
  return Math.round(Math.max(TRIAL.minMs, TRIAL.slowestCallCount * Math.max(...typicalMs)));
}

async function runComparison(runner: ExperimentRunner, targets: ProbedTarget[], options: CompareOptions): Promise<void> {
  const { workload, objective, budgetMs, timeoutMs, roundCount } = options;
  const { reporter } = runner;
  runner.beginScenario({ ...COMPARE_SCENARIO, arms: targets.map((target) => createDirectArm(target.name, target)) });
  const load = { workload, concurrency: 1, durationMs: 1000, clients: CLIENT_COUNT, timeoutMs };
  const ratePerSec = options.ratePerSec ?? (await findRate(runner, targets, load));
  reporter.line(`Comparing at ${formatNumber(ratePerSec)} arrivals per second (--rate changes it). Saving to ${runner.writer.dir}.`);
  for (const target of objective.isGate ? targets : []) {
    const deadlineMs = performance.now() + budgetMs / 2 / targets.length;
    await runner.runTrial(createSearchTrial(target.name, target, { ...options, deadlineMs }, reporter), -1);
  }

  const durationMs = options.durationMs ?? getTrialDurationMs(workload, targets);
  const createPlan = (target: ProbedTarget) => ({
    arm: target.name,
    target,
    load,
    roundCount: roundCount ?? Number.POSITIVE_INFINITY,
    async procedure({ fleet, send, measure: measurePhase, startMs = 0 }: TrialContext) {
      const beganMs = performance.now();
      if (fleet) await send({ workload: selectFastWorkload(workload, target), ...WARMUP });
      const values = { ...(fleet && { startMs }), preparedMs: startMs + performance.now() - beganMs };
      await measurePhase('main', { ratePerSec, durationMs }, { sample: async () => values });
    },
  });
  let [roundBeganMs, longestRoundMs] = [performance.now(), 0];
  function shouldStop(round: number): boolean {
    [roundBeganMs, longestRoundMs] = [performance.now(), Math.max(longestRoundMs, performance.now() - roundBeganMs)];
    const { changes, mayStop } = measureComparison(runner.record.arms, runner.writer.run);
    const undecidedCount = changes.filter(({ verdict }) => verdict === 'undecided').length;
    const state = undecidedCount > 0 ? `${undecidedCount} of ${changes.length} figures undecided` : mayStop ? 'decided' : 'nearly decided';
    reporter.line(
      `round ${round}: ${state}${roundCount || mayStop ? '' : ` (at most ${formatRemainingTime(Math.max(0, budgetMs - roundBeganMs))})`}`,
    );
    if (runner.record.voided.length >= MAX_INVALID_TRIAL_COUNT) return true;
    if (roundCount) return false;
    return (
      mayStop ||
      changes.some(({ tool, isBaselineFailing }) => isBaselineFailing && !tool) ||
      roundBeganMs + longestRoundMs + SHUTDOWN_MS >= budgetMs
    );
  }
  await runner.runRounds(targets.map(createPlan), { shouldStop });
}

export function createCompareExperiment(targets: ExperimentTarget[], options: CompareOptions): Experiment {
  const { workload, objective, tolerance, roundCount, maxPerSec, budgetMs, eras, timeoutMs } = options;
  return {
    name: COMPARE_SCENARIO.name,
    label: formatComparisonTitle(targets.map(({ name }) => name)),
    targets,
    workload,
    objective,
    settings: { tolerance, ...(roundCount && { rounds: roundCount }), ...(maxPerSec && { maxPerSec }) },
    preflight: { eras, timeoutMs, requiresReply: true },
    deadlineMs: roundCount ? undefined : budgetMs - SHUTDOWN_MS / 2,
    execute: (runner, probed) => runComparison(runner, probed, options),
  };
}
