// What open-loop trials alone say about a fleet's capacity.
import { Histogram } from '../core/histogram.ts';
import { createRange, mapValues, sumValues } from '../core/lists.ts';
import type { LoadResult, ToolMetrics } from '../core/records.ts';
import { mergeToolLatency, mergeToolMetrics } from '../core/tool-metrics.ts';
import { count, getElapsedMs } from '../metrics/calls.ts';
import { getWilsonInterval } from '../metrics/intervals.ts';
import { isToolCovered, type Objective } from './objectives.ts';

/** A closed loop occasionally leaves a replica idle, so the true saturation throughput may be higher by this factor. */
export const SATURATION_MARGIN = 1.05;
const BATCH_COUNT = 10;
/** Ten batches of a short trial underestimate autocorrelation. This minimum is also the default for slices without histograms. */
const MIN_BURST_SIZE = 3;

/** An open-loop trial, cut down to what any objective needs. */
export interface RateTrial {
  /** Scheduled calls per second. */
  ratePerSec: number;
  durationMs: number;
  tools: Record<string, ToolMetrics>;
  /** In a queue, slow calls come together. This many count as one independent observation. */
  burst: number;
  fellBehind: boolean;
}

/** Batch means: how much more the count of each tool's slowest tenth varies from batch to batch than independent calls would. */
function estimateBurstSize(load: LoadResult): number {
  const slowFromMs = mapValues(load.tools, ({ latency }) => Histogram.merge([latency]).getQuantileMs(0.9));
  const size = Math.ceil(load.slices.length / BATCH_COUNT);
  const batches = createRange(Math.ceil(load.slices.length / size)).map((batch) => {
    const slices = load.slices.slice(batch * size, (batch + 1) * size);
    const byTool = Object.entries(slowFromMs).map(([tool, fromMs]) => ({
      fromMs,
      latency: mergeToolLatency(slices, tool),
    }));
    return {
      calls: sumValues(byTool.map(({ latency }) => latency.count)),
      slow: sumValues(byTool.map(({ latency, fromMs }) => latency.countAbove(fromMs))),
    };
  });
  const calls = sumValues(batches.map((batch) => batch.calls));
  const slowShare = sumValues(batches.map(({ slow }) => slow)) / calls;
  const spread = (sumValues(batches.map((batch) => (batch.slow - slowShare * batch.calls) ** 2)) * batches.length) / (batches.length - 1);
  const burst = spread / (calls * slowShare * (1 - slowShare));
  return Number.isFinite(burst) ? Math.max(MIN_BURST_SIZE, burst) : MIN_BURST_SIZE;
}

export const createRateTrial = (load: LoadResult): RateTrial => ({
  ratePerSec: (count(load, 'due') * 1000) / load.durationMs,
  durationMs: load.durationMs,
  tools: load.tools,
  burst: estimateBurstSize(load),
  fellBehind: getElapsedMs(load) > load.durationMs,
});

export interface ObjectiveOutcome {
  objective: Objective;
  calls: number;
  misses: number;
  /** The objective's percentile, or Infinity if it falls among failed calls. */
  quantileMs: number;
  isMet: boolean;
  /** Whether `isMet` is statistically significant. */
  isSignificant: boolean;
}

export function evaluateObjective({ tools, burst }: Pick<RateTrial, 'tools' | 'burst'>, objective: Objective): ObjectiveOutcome {
  const covered = Object.entries(tools).flatMap(([name, calls]) => (isToolCovered(objective, name) ? calls : []));
  const latency = Histogram.merge(covered.map((calls) => calls.latency));
  const failed = sumValues(covered.map((calls) => calls.failed));
  const { limitMs, allowedShare } = objective;
  const [calls, misses] = [latency.count + failed, failed + (limitMs === undefined ? 0 : latency.countAbove(limitMs))];
  const isMet = misses <= allowedShare * calls;
  const [low, high] = calls > 0 ? getWilsonInterval(misses / burst, calls / burst) : [0, 1];
  // Confirming an error rate under 0.1% would need thousands of calls per rate, so zero failures counts as significant.
  const hasNoFailures = limitMs === undefined && misses === 0;
  const isSignificant = isMet ? high <= allowedShare || hasNoFailures : low > allowedShare;
  return { objective, calls, misses, quantileMs: latency.getQuantileMs(1 - allowedShare, failed), isMet, isSignificant };
}

/** A narrow result is not statistically significant. */
export type TrialVerdict = 'passed' | 'passed narrowly' | 'failed narrowly' | 'failed';

export const isPassingVerdict = (verdict: TrialVerdict): boolean => verdict.startsWith('passed');

export function evaluateTrial(
  trial: Pick<RateTrial, 'tools' | 'burst' | 'fellBehind'>,
  objectives: Objective[],
): { verdict: TrialVerdict; missed?: Objective } {
  const outcomes = objectives.map((objective) => evaluateObjective(trial, objective));
  const missed = outcomes.find(({ isMet, isSignificant }) => !isMet && isSignificant) ?? outcomes.find(({ isMet }) => !isMet);
  if (missed) return { verdict: missed.isSignificant ? 'failed' : 'failed narrowly', missed: missed.objective };
  // A growing queue would eventually violate any objective.
  if (trial.fellBehind) return { verdict: 'failed narrowly' };
  return { verdict: outcomes.every(({ isSignificant }) => isSignificant) ? 'passed' : 'passed narrowly' };
}

function poolTrials(trials: RateTrial[]): Pick<RateTrial, 'tools' | 'burst' | 'fellBehind'> {
  return {
    tools: mergeToolMetrics(trials),
    burst: Math.max(...trials.map(({ burst }) => burst)),
    fellBehind: trials.some(({ fellBehind }) => fellBehind),
  };
}

/** Latency does not improve with rate, so a trial that passed with too few samples can be pooled with trials at the next higher rates. */
function evaluateWithPooling(trials: RateTrial[], trial: RateTrial, objectives: Objective[]): ReturnType<typeof evaluateTrial> {
  const unpooled = evaluateTrial(trial, objectives);
  if (unpooled.verdict !== 'passed narrowly') return unpooled;
  const higherRateTrials = trials
    .filter((other) => other !== trial && other.ratePerSec >= trial.ratePerSec)
    .sort((a, b) => a.ratePerSec - b.ratePerSec);
  const passesWhenPooled = higherRateTrials.some(
    (_, index) => evaluateTrial(poolTrials([trial, ...higherRateTrials.slice(0, index + 1)]), objectives).verdict === 'passed',
  );
  return passesWhenPooled ? { verdict: 'passed' } : unpooled;
}

/** No bound decreases when the objectives are relaxed. The upper bounds are Infinity if no trial failed. */
export interface CapacityBracket {
  /** The highest rate that passed significantly. */
  passedPerSec: number;
  /** The highest rate that passed, significantly or not, below `likelyFailedPerSec`. */
  likelyPassedPerSec: number;
  /** The lowest rate above `passedPerSec` that failed, significantly or not. */
  likelyFailedPerSec: number;
  /** The lowest rate that failed significantly. */
  failedPerSec: number;
  limitedBy?: Objective;
}

/** Passing rates are capped at `saturationPerSec`: a short trial can pass above it, but the rate is not sustainable. */
export function computeCapacityBracket(
  trials: RateTrial[],
  objectives: Objective[],
  saturationPerSec = Number.POSITIVE_INFINITY,
): CapacityBracket {
  const evaluated = trials.map((trial) => ({ ratePerSec: trial.ratePerSec, ...evaluateWithPooling(trials, trial, objectives) }));
  const getRatesByVerdict = (...verdicts: TrialVerdict[]): number[] =>
    evaluated.flatMap(({ verdict, ratePerSec }) => (verdicts.includes(verdict) ? ratePerSec : []));
  const findHighestBelow = (rates: number[], limit: number): number =>
    Math.min(saturationPerSec, Math.max(0, ...rates.filter((rate) => rate < limit)));
  const failedPerSec = Math.min(...getRatesByVerdict('failed'));
  const passedPerSec = findHighestBelow(getRatesByVerdict('passed'), failedPerSec);
  const likelyFailedPerSec = Math.min(...getRatesByVerdict('failed', 'failed narrowly').filter((rate) => rate > passedPerSec));
  const likelyPassedPerSec = findHighestBelow(getRatesByVerdict('passed', 'passed narrowly'), likelyFailedPerSec);
  const limitedBy = evaluated
    .filter(({ missed, ratePerSec }) => missed && ratePerSec >= likelyFailedPerSec)
    .sort((a, b) => a.ratePerSec - b.ratePerSec)[0]?.missed;
  return { passedPerSec, likelyPassedPerSec, likelyFailedPerSec, failedPerSec, limitedBy };
}
