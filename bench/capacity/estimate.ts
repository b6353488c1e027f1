// Estimates a measured fleet's capacity: from the model if it passed validation, and always bounded by the trials.
import { Histogram } from '../core/histogram.ts';
import { sumValues } from '../core/lists.ts';
import type { Diagnosis } from '../diagnose/diagnosis.ts';
import { findUnreachableObjective, type UnreachableObjective } from './light-load.ts';
import type { ConfidenceBound } from './model.ts';
import { getMinSampleCount, isToolCovered, type Objective } from './objectives.ts';
import { estimateRangeFromTrials } from './posterior.ts';
import { BISECTION_STEPS, CapacityPredictor } from './predict.ts';
import type { FittedProfile, MeasuredFleet, ReplicaProfile } from './profile.ts';
import { createPredictor } from './profile.ts';
import { type CapacityBracket, computeCapacityBracket, SATURATION_MARGIN } from './trials.ts';

/** If no lower rate was tested, capacity is assumed to be at most this fraction of a rate that failed without significance. */
const FAILED_RATE_FACTOR = 0.9;

export type Capacity =
  /** `estimatedPerSec` is set where `perSec` is the lower rate that a trial confirmed. */
  | {
      bound: 'measured';
      perSec: number;
      estimatedPerSec?: number;
      range: [number, number];
      limitedBy?: Objective;
      from: 'model' | 'trials';
    }
  /** No limit was found. */
  | { bound: 'at-least'; perSec: number }
  | { bound: 'unreachable'; obstacle: UnreachableObjective }
  | { bound: 'unsustainable'; diagnosis: Diagnosis }
  | { bound: 'unknown'; diagnosis?: Diagnosis; aboutPerSec?: number; atMostPerSec?: number };

type FleetTrials = Pick<MeasuredFleet, 'trials' | 'saturatedPerSec'>;

export const getFleetBracket = (fleet: FleetTrials, objectives: Objective[]): CapacityBracket =>
  computeCapacityBracket(fleet.trials, objectives, fleet.saturatedPerSec);

/** Returns the highest capacity consistent with the trials. The `cautious` bound counts any failure, the others only significant ones. */
export function getBracketUpperLimit(
  { likelyPassedPerSec, likelyFailedPerSec, failedPerSec, passedPerSec }: CapacityBracket,
  confidenceBound: ConfidenceBound,
): number {
  return Math.max(
    passedPerSec,
    confidenceBound === 'cautious' ? Math.max(likelyPassedPerSec, FAILED_RATE_FACTOR * likelyFailedPerSec) : failedPerSec,
  );
}

/** Returns the midpoint of the highest passing rate and the next failing rate, or undefined if either is missing. */
export function estimateMidpointPerSec(fleet: FleetTrials, objectives: Objective[]): number | undefined {
  const { likelyPassedPerSec, likelyFailedPerSec } = getFleetBracket(fleet, objectives);
  const abovePerSec = Math.min(likelyFailedPerSec, fleet.saturatedPerSec ?? Number.POSITIVE_INFINITY);
  return likelyPassedPerSec > 0 && Number.isFinite(abovePerSec) ? (likelyPassedPerSec + abovePerSec) / 2 : undefined;
}

export function estimateCapacityFromTrials(fleet: MeasuredFleet, objectives: Objective[]): Capacity {
  const { passedPerSec, failedPerSec, limitedBy } = getFleetBracket(fleet, objectives);
  const saturationPerSec = fleet.saturatedPerSec ?? Number.POSITIVE_INFINITY;
  const highPerSec = Math.min(failedPerSec, saturationPerSec * SATURATION_MARGIN);
  const aboutPerSec = estimateMidpointPerSec(fleet, objectives);
  if (passedPerSec === 0) return { bound: 'unknown', aboutPerSec, atMostPerSec: Number.isFinite(highPerSec) ? highPerSec : undefined };
  if (!Number.isFinite(highPerSec)) return { bound: 'at-least', perSec: passedPerSec };
  return { bound: 'measured', perSec: aboutPerSec ?? passedPerSec, range: [passedPerSec, highPerSec], limitedBy, from: 'trials' };
}

/** A calibrated model must not be further than this from a trial with a significant result. */
const CONTRADICTION_MARGIN = 1.1;

/** Interpolates between one server's trials: with the calibrated model if it reproduces them, and otherwise by regression. */
function estimateServerCapacity(
  { model, check, isCalibrated }: FittedProfile,
  fleet: MeasuredFleet,
  objectives: Objective[],
  callCount?: number,
): Capacity {
  const { passedPerSec, likelyPassedPerSec, failedPerSec, likelyFailedPerSec } = getFleetBracket(fleet, objectives);
  if (model && isCalibrated) {
    const predictor = new CapacityPredictor(model, objectives, callCount);
    const { perReplicaPerSec: perSec, limitedBy } = predictor.predictCapacity(fleet, 'likely');
    const [low, high] = (['cautious', 'hopeful'] as const).map((bound) => predictor.predictCapacity(fleet, bound).perReplicaPerSec) as [
      number,
      number,
    ];
    if (perSec > 0 && CONTRADICTION_MARGIN * failedPerSec > low && passedPerSec < CONTRADICTION_MARGIN * high)
      return {
        bound: 'measured',
        perSec,
        range: [Math.min(low, perSec), Math.max(high, perSec) + model.maxPerSec / 2 ** BISECTION_STEPS],
        limitedBy,
        from: check?.isMatch ? 'model' : 'trials',
      };
  }
  // The saturation throughput of a mix varies with the rare calls that it happened to include, which the model corrects for.
  const topPerSec = model?.isShared === undefined ? fleet.saturatedPerSec : model.maxPerSec;
  if (topPerSec === undefined && !Number.isFinite(likelyFailedPerSec))
    return likelyPassedPerSec > 0 ? { bound: 'at-least', perSec: likelyPassedPerSec } : { bound: 'unknown' };
  const { low, likely, high, limitedBy } = estimateRangeFromTrials(fleet.trials, objectives, topPerSec);
  return { bound: 'measured', perSec: likely, range: [low, high], limitedBy, from: 'trials' };
}

export function estimateCapacity(
  profile: FittedProfile,
  fleet: MeasuredFleet,
  objectives: Objective[],
  simulatedCallCount?: number,
): Capacity {
  const obstacle = findUnreachableObjective(objectives, profile.serviceTimes);
  if (obstacle) return { bound: 'unreachable', obstacle };
  if (profile.isCalibrated !== undefined) return estimateServerCapacity(profile, fleet, objectives, simulatedCallCount);
  const predictor = createPredictor(profile, objectives);
  if (!predictor || fleet.replicas > 1) return estimateCapacityFromTrials(fleet, objectives);
  const bracket = getFleetBracket(fleet, objectives);
  const estimateAtBound = (confidenceBound: ConfidenceBound): number =>
    Math.max(
      bracket.passedPerSec,
      Math.min(predictor.predictCapacity(fleet, confidenceBound).perReplicaPerSec, getBracketUpperLimit(bracket, confidenceBound)),
    );
  const [low, perSec, high] = [estimateAtBound('cautious'), estimateAtBound('likely'), estimateAtBound('hopeful')];
  if (perSec === 0) return { bound: 'unknown', atMostPerSec: high };
  return {
    bound: 'measured',
    perSec,
    range: [Math.min(low, perSec), Math.max(high, perSec)],
    limitedBy: predictor.predictCapacity(fleet, 'likely').limitedBy,
    from: 'model',
  };
}

/** Returns the diagnosis that makes any rate meaningless, as a capacity. */
export function findInvalidCapacity(diagnoses: Diagnosis[]): Capacity | undefined {
  const defect = diagnoses.find(({ id }) => id === 'no-recovery' || id === 'latency-drift');
  if (defect) return { bound: 'unsustainable', diagnosis: defect };
  const diagnosis = diagnoses.find(({ id }) => id === 'cached-arguments');
  return diagnosis && { bound: 'unknown', diagnosis };
}

/** The result of `capacity`. Where the search had to confirm a rate, `perSec` is that rate. */
export function concludeCapacity(subject: ReplicaProfile, fleet: MeasuredFleet, objectives: Objective[]): Capacity {
  const capacity = findInvalidCapacity(subject.diagnoses) ?? estimateCapacity(subject, fleet, objectives);
  if (subject.isCalibrated === undefined || (capacity.bound !== 'measured' && capacity.bound !== 'at-least')) return capacity;
  const perSec = subject.confirmation?.perSec;
  if (capacity.bound === 'at-least') return perSec ? { ...capacity, perSec } : { bound: 'unknown', aboutPerSec: capacity.perSec };
  const [low, high] = capacity.range;
  if (!perSec) return { bound: 'unknown', aboutPerSec: fleet.trials.length > 0 ? capacity.perSec : undefined, atMostPerSec: high };
  return {
    ...capacity,
    perSec,
    estimatedPerSec: Math.max(perSec, capacity.perSec),
    range: [Math.min(low, perSec), Math.max(high, perSec)],
  };
}

/** Returns the objectives that have too few samples to be confirmed. */
export function findUnconfirmedObjectives(
  { serviceTimes }: Pick<ReplicaProfile, 'serviceTimes'>,
  objectives: Objective[],
): { objective: Objective; calls: number }[] {
  return objectives.flatMap((objective) => {
    const calls = sumValues(
      serviceTimes.flatMap(({ name, latency, failed }) =>
        isToolCovered(objective, name) ? Histogram.merge([latency]).count + failed : [],
      ),
    );
    return calls < getMinSampleCount(objective) ? [{ objective, calls }] : [];
  });
}
