// Validity checks on the load generator and the host.
import { pickByPrefix } from '../core/lists.ts';
import type { GeneratorLimit, HostLoad, MeasurementProblem } from '../core/problem.ts';
import type { FaultRecord, LoadResult, PhasePurpose } from '../core/records.ts';
import { count, countCompletedCalls, failedCalls, failedShare, mergeCounts, mergeHistograms } from './calls.ts';

/** Scheduling lag above the absolute limit is tolerated while it is below this fraction of the measured latency. */
const MAX_LAG_TO_LATENCY_RATIO = 0.2;
/** With fewer calls, the 99th percentile is one or two of them. */
const MIN_CALLS_FOR_P99 = 300;
const MAX_START_DELAY_MS = 50;
const MIN_EARLY_FAILURE_COUNT = 3;
/** Above what one lost replica of two can explain. */
const MAX_EARLY_FAILED_SHARE = 0.6;
export const MAX_CPU_UTILIZATION = 0.9;

/** A short lag does not affect phases that only count calls. A saturated host affects neither counts nor CPU per call. */
const TOLERANCES: Record<PhasePurpose, { lagMs: number; needsIdleCores: boolean }> = {
  latency: { lagMs: 5, needsIdleCores: false },
  capacity: { lagMs: 5, needsIdleCores: true },
  disruption: { lagMs: 50, needsIdleCores: true },
  counts: { lagMs: 50, needsIdleCores: false },
  cost: { lagMs: 50, needsIdleCores: false },
};

export interface PhaseConditions {
  purpose: PhasePurpose;
  startedLateMs: number;
  faults: FaultRecord[];
  /** Absent if the servers run on another host. */
  host?: HostLoad;
}

function detectLagProblems(load: LoadResult, minLimitMs: number): MeasurementProblem[] {
  const rank = countCompletedCalls(load) >= MIN_CALLS_FOR_P99 ? 'p99' : 'p90';
  const lagMs = load.generator.lagMs[rank] ?? 0;
  const limitMs = Math.max(minLimitMs, MAX_LAG_TO_LATENCY_RATIO * (mergeHistograms([load]).getPercentiles()[rank] ?? 0));
  return lagMs > limitMs ? [{ kind: 'lag', rank, lagMs, limitMs }] : [];
}

/** A fault also fails the calls that were in flight, so only those that were due well before it count. */
function findFailuresBeforeFault(load: LoadResult, [fault]: FaultRecord[]): MeasurementProblem[] {
  if (!fault || fault.kind === 'during') return [];
  const inFlightMs = 2 * (mergeHistograms([load]).getQuantileMs(0.99) || 0);
  const calls = mergeCounts(load.slices.slice(0, Math.max(0, Math.floor((fault.atMs - inFlightMs) / load.sliceMs))));
  const isFailing = failedCalls(calls) >= MIN_EARLY_FAILURE_COUNT && failedShare(calls) > MAX_EARLY_FAILED_SHARE;
  return isFailing ? [{ kind: 'failing-before-fault', failedShare: failedShare(calls) }] : [];
}

/** Why a stretch of load measured the generator or the host, and not the server. */
export function detectProblems(load: LoadResult, { purpose, startedLateMs, faults, host }: PhaseConditions): MeasurementProblem[] {
  const { lagMs, needsIdleCores } = TOLERANCES[purpose];
  const problems = Object.entries(pickByPrefix(load.counts, 'limit:')).map(
    ([limit, calls]): MeasurementProblem => ({ kind: 'generator-limit', limit: limit as GeneratorLimit, calls }),
  );
  problems.push(...detectLagProblems(load, lagMs), ...(purpose === 'disruption' ? findFailuresBeforeFault(load, faults) : []));
  const coreShare = load.generator.busiestCoreShare;
  if (needsIdleCores && load.concurrency && coreShare > MAX_CPU_UTILIZATION) problems.push({ kind: 'busy-generator', coreShare });
  if (needsIdleCores && host && host.busyShare > MAX_CPU_UTILIZATION) problems.push({ kind: 'busy-host', host });
  if (startedLateMs > MAX_START_DELAY_MS) problems.push({ kind: 'late-start', lateMs: startedLateMs });
  if (count(load, 'due') !== countCompletedCalls(load))
    problems.push({ kind: 'miscount', due: count(load, 'due'), ended: countCompletedCalls(load) });
  if (faults.some(({ endMs }) => endMs > load.durationMs)) problems.push({ kind: 'faults-outlasted-load' });
  for (const { exitCode } of faults) if (exitCode) problems.push({ kind: 'command-failed', exitCode });
  return problems;
}
