// Validates and calibrates the model against measured open-loop trials.
import { Histogram } from '../core/histogram.ts';
import { calculateMean, createRange, getOwnValue, sumValues } from '../core/lists.ts';
import { getSquaredStandardError } from '../metrics/intervals.ts';
import { drawSimulationSamples, SIMULATED_CALL_COUNT, type SimulationSamples } from './draws.ts';
import type { ReplicaModel } from './model.ts';
import type { Objective } from './objectives.ts';
import { filterLatenciesByObjective } from './predict.ts';
import { isLoadAwareRouting, type SimulatedFleet, simulateLatencies } from './simulate.ts';
import { evaluateObjective, type RateTrial } from './trials.ts';

/** A measured trial falls outside the range of 40 simulated ones with a probability of about 5%. The margins below reduce that. */
const SIMULATION_COUNT = 40;
/** Relative rate error that validation tolerates. */
const RATE_MARGIN = 0.05;
/** Latency error that validation tolerates: an idle server has wake-up latency that a closed loop does not measure. */
const LATENCY_MARGIN = { share: 0.05, ms: 1.5 };
/** Minimum number of samples above a percentile for it to be compared. */
const MIN_TAIL_SAMPLES = 5;
/** Wake-up latency that may be included in a call's mean latency and is not queueing delay. */
const WAKEUP_LATENCY_MS = 0.2;
/** Relative error of the wait correction, since one factor cannot fit every load and percentile. */
const CORRECTION_ERROR = 0.35;
/** Log ratio of measured to simulated queueing delay that calibration can still correct. */
const WAIT_CORRECTION_TOLERANCE = { value: 0, error: 0.35 };
export const NO_ERRORS_OBJECTIVE: Objective = { text: 'errors', allowedShare: 0 };
const TOLERATED_FAILURE_COUNT = 3;
/** A second validation trial needs `callCountFactor` times the calls of the first, at `rateShare` or more of its rate. */
const RETEST = { callCountFactor: 1.5, rateShare: 0.9 };

export interface ModelValidation {
  ratePerSec: number;
  /** The objective that was compared. If it has no `limitMs`, more calls failed than the model predicts. */
  objective: Objective;
  /** Null if the percentile falls among failed calls. */
  observedMs: number | null;
  predictedMs: number | null;
  isMatch: boolean;
}

interface SimulatedTrial {
  /** Index of the trial's first call in the simulation samples. */
  from: number;
  latenciesMs: Float32Array;
}

/** Simulates `SIMULATION_COUNT` trials with the duration of `trial`, at `rateShare` times its rate. */
function simulateTrials(draws: SimulationSamples, fleet: SimulatedFleet, trial: RateTrial, rateShare = 1): SimulatedTrial[] {
  const allCalls = (trial.ratePerSec * trial.durationMs) / 1000;
  const calls = Math.min(SIMULATED_CALL_COUNT / 8, Math.round(allCalls / (isLoadAwareRouting(fleet) ? 1 : fleet.replicas)));
  return createRange(SIMULATION_COUNT).map((round) => {
    const from = round * Math.floor((SIMULATED_CALL_COUNT - calls) / SIMULATION_COUNT);
    return { from, latenciesMs: simulateLatencies(draws, fleet, (rateShare * trial.ratePerSec) / fleet.replicas, from, from + calls) };
  });
}

/** Returns the objective's percentile in each simulated trial, in ascending order. */
function computeQuantilesMs(
  simulatedTrials: SimulatedTrial[],
  model: ReplicaModel,
  draws: SimulationSamples,
  objective: Objective,
): Float32Array {
  return Float32Array.from(simulatedTrials, ({ from, latenciesMs }) => {
    const sortedMs = filterLatenciesByObjective(objective, model, draws, latenciesMs, from).toSorted();
    return sortedMs[Math.max(0, Math.ceil((1 - objective.allowedShare) * sortedMs.length) - 1)] ?? 0;
  }).sort();
}

const getSimulatedErrorRate = ({ latenciesMs }: SimulatedTrial): number =>
  latenciesMs.filter((ms) => ms === Number.POSITIVE_INFINITY).length / latenciesMs.length;

/** Mean queueing delay of the calls that use a slot, computed as for a measured trial: latency minus the tool's mean service time. */
function computeMeanWaitMs(
  { from, latenciesMs }: SimulatedTrial,
  { tool }: SimulationSamples,
  meanServiceTimesMs: (number | undefined)[],
): number {
  let [totalMs, calls] = [0, 0];
  for (let call = 0; call < latenciesMs.length; call++) {
    const waitMs = (latenciesMs[call] as number) - (meanServiceTimesMs[tool[from + call] as number] ?? Number.NaN);
    if (!Number.isFinite(waitMs)) continue;
    totalMs += waitMs;
    calls++;
  }
  return totalMs / calls;
}

/** Updates `model.waitLog` by inverse-variance weighting of the prior and the observation from each trial. */
export function calibrateModel(model: ReplicaModel, fleet: SimulatedFleet, trials: RateTrial[]): ReplicaModel {
  const draws = drawSimulationSamples(model, 'likely');
  const pooled = model.tools.map(({ name, usesSlot, latency }) =>
    usesSlot ? { name, serviceTime: Histogram.merge([latency]) } : undefined,
  );
  const meanServiceTimesMs = pooled.map((tool) => tool?.serviceTime.getMeanMs());
  const observations = trials.flatMap((trial) => {
    const parts = pooled.flatMap((tool) => {
      const observed = Histogram.merge([tool && getOwnValue(trial.tools, tool.name)?.latency]);
      return tool && observed.count > 0 && tool.serviceTime.count > 0 ? [{ real: observed, serviceTime: tool.serviceTime }] : [];
    });
    const calls = sumValues(parts.map(({ real: observed }) => observed.count));
    const observedWaitMs =
      sumValues(parts.map(({ real: observed, serviceTime }) => observed.count * (observed.getMeanMs() - serviceTime.getMeanMs()))) / calls;
    const serviceTimeVariance = sumValues(
      parts.map(
        ({ real: observed, serviceTime }) =>
          ((observed.count / calls) ** 2 * (serviceTime.getMeanMs(2) - serviceTime.getMeanMs() ** 2)) / serviceTime.count,
      ),
    );
    const simulatedMs = simulateTrials(draws, fleet, trial).map((simulated) => computeMeanWaitMs(simulated, draws, meanServiceTimesMs));
    const expectedWaitMs = calculateMean(simulatedMs);
    // Queueing delay is proportional to 1 / idleShare, which amplifies the error in the saturation throughput by that factor.
    const idleShare = 1 - trial.ratePerSec / fleet.replicas / model.maxPerSec;
    const variance =
      (SIMULATION_COUNT * getSquaredStandardError(simulatedMs) + serviceTimeVariance + WAKEUP_LATENCY_MS ** 2) / expectedWaitMs ** 2 +
      (model.maxPerSecError / idleShare) ** 2;
    return observedWaitMs > 0 && expectedWaitMs > 0 ? [{ value: Math.log(observedWaitMs / expectedWaitMs), variance }] : [];
  });
  const estimates = [{ value: model.waitLog.value, variance: model.waitLog.error ** 2 }, ...observations];
  const weight = sumValues(estimates.map(({ variance }) => 1 / variance));
  const value = sumValues(estimates.map((observation) => observation.value / observation.variance)) / weight;
  return { ...model, waitLog: { value, error: Math.hypot(Math.sqrt(1 / weight), CORRECTION_ERROR * value) } };
}

/** Selects each latency objective and the p90 of the most frequent queued tool, if `trial` has enough tail samples for them. */
function selectValidationPercentiles(model: ReplicaModel, trial: RateTrial, objectives: Objective[]): Objective[] {
  const [mostFrequent] = model.tools.filter(({ usesSlot }) => usesSlot).sort((a, b) => b.share - a.share);
  const typical = { text: '', tool: model.tools.length > 1 ? mostFrequent?.name : undefined, limitMs: 0, allowedShare: 0.1 };
  const latencyObjectives = objectives.filter(({ limitMs }) => limitMs !== undefined);
  return [...latencyObjectives, typical].filter(
    (objective) => evaluateObjective(trial, objective).calls * objective.allowedShare >= MIN_TAIL_SAMPLES,
  );
}

/** Returns the first mismatched percentile, or the first percentile if all match. Undefined if `trial` has too few samples. */
function validateAgainstTrial(
  model: ReplicaModel,
  fleet: SimulatedFleet,
  trial: RateTrial,
  objectives: Objective[],
): ModelValidation | undefined {
  const tolerantModel = { ...model, waitLog: WAIT_CORRECTION_TOLERANCE };
  const [pessimistic, likely, optimistic] = [
    drawSimulationSamples(tolerantModel, 'cautious'),
    drawSimulationSamples(tolerantModel, 'likely'),
    drawSimulationSamples(tolerantModel, 'hopeful'),
  ];
  const slowest = simulateTrials(pessimistic, fleet, trial, 1 + RATE_MARGIN);
  const typical = simulateTrials(likely, fleet, trial);
  const fastest = simulateTrials(optimistic, fleet, trial, 1 - RATE_MARGIN);
  const { ratePerSec } = trial;
  const failures = evaluateObjective(trial, NO_ERRORS_OBJECTIVE);
  if (failures.misses > TOLERATED_FAILURE_COUNT + 2 * Math.max(...slowest.map(getSimulatedErrorRate)) * failures.calls) {
    return { ratePerSec, objective: NO_ERRORS_OBJECTIVE, observedMs: null, predictedMs: null, isMatch: false };
  }
  const toFiniteOrNull = (ms: number | undefined): number | null => (Number.isFinite(ms) ? (ms as number) : null);
  const checks = selectValidationPercentiles(model, trial, objectives).map((objective): ModelValidation => {
    const observedMs = evaluateObjective(trial, objective).quantileMs;
    const maxMs =
      (computeQuantilesMs(slowest, model, pessimistic, objective).at(-1) as number) * (1 + LATENCY_MARGIN.share) + LATENCY_MARGIN.ms;
    const minMs = (computeQuantilesMs(fastest, model, optimistic, objective)[0] as number) * (1 - LATENCY_MARGIN.share) - LATENCY_MARGIN.ms;
    const predictedMs = computeQuantilesMs(typical, model, likely, objective)[SIMULATION_COUNT / 2];
    return {
      ratePerSec,
      objective,
      observedMs: toFiniteOrNull(observedMs),
      predictedMs: toFiniteOrNull(predictedMs),
      isMatch: observedMs >= minMs && observedMs <= maxMs,
    };
  });
  return checks.find(({ isMatch }) => !isMatch) ?? checks[0];
}

/** Validates against the first trial. One long queue can distort a short trial, so a longer second trial overrides a mismatch. */
export function validateModel(
  model: ReplicaModel,
  fleet: SimulatedFleet,
  [first, next]: RateTrial[],
  objectives: Objective[],
): ModelValidation | undefined {
  if (!first) return undefined;
  const check = validateAgainstTrial(model, fleet, first, objectives);
  if (check?.isMatch !== false || !next) return check;
  const isRetest =
    next.ratePerSec >= RETEST.rateShare * first.ratePerSec &&
    next.ratePerSec * next.durationMs >= RETEST.callCountFactor * first.ratePerSec * first.durationMs;
  return (isRetest && validateAgainstTrial(model, fleet, next, objectives)) || check;
}
