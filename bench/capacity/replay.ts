// Calibrates and validates a replica's model by replaying the arrivals of its open-loop trials.
// A replay has the trial's own bursts and rare calls, so their noise does not enter the comparison.

import { Histogram } from '../core/histogram.ts';
import { calculateMean, createRange, getOwnValue, sumValues } from '../core/lists.ts';
import type { Random } from '../core/random.ts';
import { createSeededRandom } from '../core/random.ts';
import type { LoadResult, ToolMetrics } from '../core/records.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';
import { count, countCompletedCalls } from '../metrics/calls.ts';
import { getSquaredStandardError } from '../metrics/intervals.ts';
import type { SimulationSamples } from './draws.ts';
import { COARSE_CALL_COUNT, drawSimulationSamples, selectSamples } from './draws.ts';
import { getWarmupMs } from './fit.ts';
import type { ReplicaModel } from './model.ts';
import { isSerialModel } from './model.ts';
import type { Objective } from './objectives.ts';
import { isToolCovered } from './objectives.ts';
import { CapacityPredictor } from './predict.ts';
import { simulateLatencies } from './simulate.ts';
import type { ModelValidation } from './validation.ts';
import { NO_ERRORS_OBJECTIVE } from './validation.ts';

const REPLAY_COUNT = 15;
const MAX_REPLAYED_CALLS = 5000;
/** A lower percentile than the objective's is used if fewer calls lie above it. Calibration needs more than validation. */
const TAIL = { validationCount: 8, calibrationCount: 150, calibrationShare: 0.1, maxShare: 0.3 };
const FACTOR_RANGE = { min: 1 / 8, max: 12 };
/** Relative error of a percentile that is not queueing delay, such as the wake-up latency of an idle server. */
const SERVICE_ERROR = { share: 0.05, ms: 0.5 };
/** A trial no longer than this many hold times may be one rare episode of congestion, which few replays reproduce. */
const EPISODE_HOLD_TIMES = 6;
/** How much the log factor may change with the log of the rate. */
const RATE_DEPENDENCE = 0.5;
/** Relative error of the log factor when it is applied at another rate. */
const CORRECTION_ERROR = 0.2;
/** A pool is nearly always close to the model. An event loop, which takes several turns for a call, is often far from it. */
const PRIORS = {
  close: { value: 0, error: 0.1 },
  far: { value: 0.2, error: 0.7 },
  farWeights: { pool: 0.12, eventLoop: 0.5 },
};
/** A model has not matched if it is off by these factors: in either of a percentile and the queueing delay, or in both. */
const MISMATCH_FACTORS = { either: 1.9, both: 1.4 };
const TOLERATED_FAILURE_COUNT = 3;
const TYPICAL_OBJECTIVE: Objective = { text: '', limitMs: Number.MAX_VALUE, allowedShare: 0.1 };
const MAX_CALIBRATED_OBJECTIVES = 6;

interface Replay {
  tool: Uint16Array;
  /** Each call's latency without its queueing delay, and with it. */
  baseMs: Float32Array;
  latencyMs: Float32Array;
}

interface ReplayedTrial {
  durationMs: number;
  ratePerSec: number;
  tools: Record<string, ToolMetrics>;
  replays: Replay[];
}

/** `calls` index the simulation's samples, and `gapsSec` are the times between them. */
interface ArrivalSequence {
  calls: Uint32Array;
  gapsSec: Float32Array;
}

/** Spreads each slice's calls at random over the slice, and gives each a random sample of its tool. */
function createArrivalSequence(
  toolsBySlice: number[][],
  sliceMs: number,
  sampleIndexesByTool: number[][],
  random: Random,
): ArrivalSequence {
  const callCount = sumValues(toolsBySlice.map(({ length }) => length));
  const [calls, timesMs] = [new Uint32Array(callCount), new Float64Array(callCount)];
  let callIndex = 0;
  for (const [sliceIndex, toolIndexes] of toolsBySlice.entries()) {
    const firstIndex = callIndex;
    for (const toolIndex of toolIndexes) {
      const candidates = sampleIndexesByTool[toolIndex] as number[];
      // An inside-out Fisher-Yates shuffle mixes the tools of one slice.
      const swapIndex = firstIndex + Math.floor(random() * (callIndex - firstIndex + 1));
      calls[callIndex] = calls[swapIndex] as number;
      calls[swapIndex] = candidates[Math.floor(random() * candidates.length)] ?? 0;
      timesMs[callIndex++] = (sliceIndex + random()) * sliceMs;
    }
  }
  timesMs.sort();
  return { calls, gapsSec: new Float32Array(timesMs.map((ms, index) => (ms - (timesMs[index - 1] ?? 0)) / 1000)) };
}

function replayTrial(
  model: ReplicaModel,
  samplesByBound: SimulationSamples[],
  sampleIndexesByTool: number[][],
  load: LoadResult,
): ReplayedTrial {
  const random = createSeededRandom(load.slices.length);
  const slices = load.slices.slice(0, Math.ceil((load.slices.length * MAX_REPLAYED_CALLS) / Math.max(1, countCompletedCalls(load))));
  // The trial began with the queue that its warm-up left.
  const warmupSlices = slices.slice(-Math.ceil(getWarmupMs([load], model) / load.sliceMs));
  const toolsBySlice = [...warmupSlices, ...slices].map(({ tools }) =>
    model.tools.flatMap(({ name }, toolIndex) => {
      const calls = getOwnValue(tools, name);
      return new Array<number>(calls ? sumValues(calls.latency.buckets.filter((_, index) => index % 2)) + calls.failed : 0).fill(toolIndex);
    }),
  );
  const warmupCount = toolsBySlice.slice(0, warmupSlices.length).flat().length;
  const replays = createRange(REPLAY_COUNT).map((replayIndex): Replay => {
    const { calls, gapsSec } = createArrivalSequence(toolsBySlice, load.sliceMs, sampleIndexesByTool, random);
    const samples = selectSamples(samplesByBound[replayIndex % samplesByBound.length] as SimulationSamples, calls);
    const simulate = (factor: number): Float32Array =>
      simulateLatencies({ ...samples, waitFactor: () => factor }, { routing: 'sticky', replicas: 1 }, 1, 0, calls.length, gapsSec).subarray(
        warmupCount,
      );
    return { tool: samples.tool.subarray(warmupCount), baseMs: simulate(0), latencyMs: simulate(1) };
  });
  return {
    ratePerSec: (1000 * count(load, 'due')) / load.durationMs,
    durationMs: load.durationMs,
    tools: mergeToolMetrics(slices),
    replays,
  };
}

const getQuantile = (values: Float32Array | number[], share: number): number =>
  new Float32Array(values).sort()[Math.max(0, Math.ceil(share * values.length) - 1)] ?? Number.NaN;

interface Comparison extends Pick<ModelValidation, 'ratePerSec' | 'objective'> {
  observedMs: number;
  predictedMs: number;
  /** The log of the factor on queueing delay that reproduces `observedMs`, and its variance. */
  value: number;
  variance: number;
}

function comparePercentile(
  model: ReplicaModel,
  { ratePerSec, durationMs, tools, replays }: ReplayedTrial,

  userObjective: Objective,
  isCalibration: boolean,
): Comparison[] {
  const isCovered = model.tools.map(({ name }) => isToolCovered(userObjective, name));
  const latency = Histogram.merge(
    Object.entries(tools).flatMap(([name, calls]) => (isToolCovered(userObjective, name) ? calls.latency : [])),
  );
  const getTailShare = (callCount: number): number => Math.floor((100 * callCount) / latency.count) / 100;
  const calibrationShare = isCalibration ? Math.min(TAIL.calibrationShare, getTailShare(TAIL.calibrationCount)) : 0;
  const allowedShare = Math.max(userObjective.allowedShare, getTailShare(TAIL.validationCount), calibrationShare);
  if (allowedShare > TAIL.maxShare) return [];
  const observedMs = latency.getQuantileMs(1 - allowedShare);
  const getQuantiles = (share: number, getValue: (baseMs: number, waitMs: number) => number): number[] =>
    replays.map(({ tool, baseMs, latencyMs }) => {
      const values = new Float32Array(tool.length);
      let valueCount = 0;
      for (let call = 0; call < tool.length; call++) {
        const ms = latencyMs[call] as number;
        if (isCovered[tool[call] as number] && Number.isFinite(ms))
          values[valueCount++] = getValue(baseMs[call] as number, ms - (baseMs[call] as number));
      }
      return getQuantile(values.subarray(0, valueCount), share);
    });
  // A call exceeds `observedMs` once the factor passes its own critical value.
  const logFactors = getQuantiles(allowedShare, (baseMs, waitMs) => (observedMs - baseMs) / Math.max(waitMs, 1e-9)).map((factor) =>
    Math.log(Math.min(FACTOR_RANGE.max, Math.max(FACTOR_RANGE.min, factor))),
  );
  const delayMs =
    observedMs -
    getQuantile(
      getQuantiles(1 - allowedShare, (baseMs) => baseMs),
      0.5,
    );
  const holdTimesMs = model.tools.map((tool) => (tool.usesSlot ? Histogram.merge([tool.latency]).getMeanMs() : 0));
  const episodeError = (EPISODE_HOLD_TIMES * Math.max(...holdTimesMs)) / durationMs;
  const serviceError = (SERVICE_ERROR.share * observedMs + SERVICE_ERROR.ms) / Math.max(delayMs, 1e-9);
  return [
    {
      ratePerSec,
      objective: { ...userObjective, allowedShare },

      observedMs,
      predictedMs: getQuantile(
        getQuantiles(1 - allowedShare, (baseMs, waitMs) => baseMs + waitMs),
        0.5,
      ),
      value: calculateMean(logFactors),
      variance: REPLAY_COUNT * getSquaredStandardError(logFactors) + serviceError ** 2 + episodeError ** 2,
    },
  ];
}

/** The posterior of the log factor. Trials at rates far from the last one count for less. */
function combineComparisons(comparisons: Comparison[], model: ReplicaModel): ReplicaModel['waitLog'] {
  const lastPerSec = comparisons.at(-1)?.ratePerSec ?? 1;
  const weights = comparisons.map(
    ({ variance, ratePerSec }) => 1 / (variance + (RATE_DEPENDENCE * Math.log(ratePerSec / lastPerSec)) ** 2),
  );
  const variance = 1 / (sumValues(weights) + 1e-9);
  const observed = variance * sumValues(comparisons.map(({ value }, index) => value * (weights[index] as number)));
  const farWeight =
    PRIORS.farWeights[isSerialModel(model) || model.otherResources?.some((resource) => resource.isShared) ? 'eventLoop' : 'pool'];
  const posteriors = [
    { ...PRIORS.close, weight: 1 - farWeight },
    { ...PRIORS.far, weight: farWeight },
  ].map(({ weight, value, error }) => {
    const totalVariance = variance + error ** 2;
    return {
      weight: (weight * Math.exp(-((observed - value) ** 2) / 2 / totalVariance)) / Math.sqrt(totalVariance),
      value: value + ((observed - value) * error ** 2) / totalVariance,
      variance: (variance * error ** 2) / totalVariance,
    };
  });
  const getExpectation = (getValue: (posterior: (typeof posteriors)[number]) => number): number =>
    sumValues(posteriors.map((posterior) => posterior.weight * getValue(posterior))) / sumValues(posteriors.map(({ weight }) => weight));
  const value = getExpectation((posterior) => posterior.value);
  const spread = getExpectation((posterior) => posterior.variance + (posterior.value - value) ** 2);
  return { value, error: Math.hypot(Math.sqrt(spread), CORRECTION_ERROR * value) };
}

function hasUnexplainedFailures({ tools, replays }: ReplayedTrial): boolean {
  const predictedCounts = replays.map(({ latencyMs }) => latencyMs.filter((ms) => !Number.isFinite(ms)).length);
  const failedCount = sumValues(Object.values(tools).map(({ failed }) => failed));
  return (
    failedCount > TOLERATED_FAILURE_COUNT + 2 * Math.max(...predictedCounts) ||
    2 * (failedCount + TOLERATED_FAILURE_COUNT) < Math.min(...predictedCounts)
  );
}

export interface Calibration {
  model: ReplicaModel;
  check?: ModelValidation;
  /** Whether the calibrated model reproduces the trials, so that it can interpolate between them. */
  isCalibrated: boolean;
}

export function calibrateByReplay(model: ReplicaModel, loads: LoadResult[], objectives: Objective[]): Calibration {
  if (loads.length === 0) return { model, isCalibrated: true };
  const exactModel = { ...model, maxPerSecError: 0 };
  const samplesByBound = (['likely', 'cautious', 'hopeful'] as const).map((bound) =>
    drawSimulationSamples(exactModel, bound, COARSE_CALL_COUNT),
  );
  const sampleIndexesByTool = model.tools.map((): number[] => []);
  samplesByBound[0]?.tool.forEach((toolIndex, call) => void sampleIndexesByTool[toolIndex]?.push(call));
  const trials = loads.map((load) => replayTrial(model, samplesByBound, sampleIndexesByTool, load));
  const failing = trials.find(hasUnexplainedFailures);
  if (failing) {
    const check = { ratePerSec: failing.ratePerSec, objective: NO_ERRORS_OBJECTIVE, observedMs: null, predictedMs: null, isMatch: false };
    return { model, check, isCalibrated: false };
  }
  const latencyObjectives = objectives.filter(({ limitMs }) => limitMs !== undefined).slice(0, MAX_CALIBRATED_OBJECTIVES);
  const candidates = (latencyObjectives.length > 0 ? latencyObjectives : [TYPICAL_OBJECTIVE]).flatMap((objective) => {
    const comparisons = trials.flatMap((trial) => comparePercentile(model, trial, objective, true));
    return comparisons.length > 0 ? { objective, comparisons, model: { ...model, waitLog: combineComparisons(comparisons, model) } } : [];
  });
  const getCapacityPerSec = (candidate: (typeof candidates)[number]): number =>
    candidates.length > 1
      ? new CapacityPredictor(candidate.model, [candidate.objective], COARSE_CALL_COUNT).perReplicaPerSec('sticky', 1, 'likely')
      : 0;
  const [binding] = candidates
    .map((candidate) => ({ ...candidate, perSec: getCapacityPerSec(candidate) }))
    .sort((a, b) => a.perSec - b.perSec);
  if (!binding) return { model, isCalibrated: true };
  const longestFirst = trials.toSorted((a, b) => (b.replays[0]?.tool.length ?? 0) - (a.replays[0]?.tool.length ?? 0));
  const [validation] = Iterator.from(longestFirst).flatMap((trial) => comparePercentile(model, trial, binding.objective, false));
  const { ratePerSec, objective, observedMs, predictedMs, value, variance } = validation as Comparison;
  const errorFactor = Math.max(observedMs / predictedMs, predictedMs / observedMs);
  const waitFactor = Math.exp(Math.abs(binding.model.waitLog.value));
  const isMatch = Math.max(errorFactor, waitFactor) < MISMATCH_FACTORS.either && Math.min(errorFactor, waitFactor) < MISMATCH_FACTORS.both;
  const isBeyondCorrection = value > 0.95 * Math.log(FACTOR_RANGE.max) && variance < 1;
  return { model: binding.model, check: { ratePerSec, objective, observedMs, predictedMs, isMatch }, isCalibrated: !isBeyondCorrection };
}
