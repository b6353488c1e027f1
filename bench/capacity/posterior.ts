// Estimates capacity from open-loop trials alone, by Bayesian logistic regression of each objective's miss share on the log of the rate.
import { createRange, sumValues } from '../core/lists.ts';

import type { Objective } from './objectives.ts';
import { getMinSampleCount } from './objectives.ts';
import type { RateTrial } from './trials.ts';
import { evaluateObjective, SATURATION_MARGIN } from './trials.ts';

const RATE_GRID_SIZE = 300;
/** The exponent with which the miss share may grow with the rate: from a pause, which barely depends on it, to a full queue. */
const SLOPES = createRange(14).map((index) => 0.6 * 1.42 ** index);
/** Batch means over a short trial underestimate how misses cluster. */
const BURST_MARGIN = 1.5;
/** No number of calls fixes a trial's miss share better than this, since the curve's shape is an approximation. */
const MIN_RELATIVE_ERROR = 0.25;
/** A trial that misses by this factor shows only that the rate is far too high. */
const OVERLOAD_FACTOR = 6;
const TAIL_PROBABILITY = 0.025;

export interface CapacityRange {
  low: number;
  likely: number;
  high: number;
  limitedBy?: Objective;
}

/** Returns the probability that `objective` holds at each of `rates`, or undefined if it does not constrain the rate. */
function computePassProbabilities(trials: RateTrial[], objective: Objective, rates: number[]): number[] | undefined {
  const { allowedShare, limitMs } = objective;
  const outcomes = trials.map((trial) => ({ ...evaluateObjective(trial, objective), trial })).filter(({ calls }) => calls > 0);
  const isTested = outcomes.some(({ misses, calls }) => misses > 0 || (limitMs !== undefined && calls >= getMinSampleCount(objective)));
  if (!isTested) return undefined;
  const targetShare = Math.max(allowedShare, 1e-5);
  const overloadShare = Math.min(0.6, OVERLOAD_FACTOR * Math.max(targetShare, 0.02));
  const getLogLikelihood = (capacityPerSec: number, slope: number): number =>
    sumValues(
      outcomes.map(({ trial, calls, misses }) => {
        const odds = (targetShare / (1 - targetShare)) * (trial.ratePerSec / capacityPerSec) ** slope;
        const missCount = Math.min(misses, overloadShare * calls);
        const share = Math.max(1e-12, Math.min(odds / (1 + odds), missCount < misses ? overloadShare : 0.999));
        const dispersion = BURST_MARGIN * trial.burst + MIN_RELATIVE_ERROR ** 2 * missCount;
        return (missCount * Math.log(share) + (calls - missCount) * Math.log(1 - share)) / dispersion;
      }),
    );
  const logLikelihoods = rates.map((ratePerSec) => SLOPES.map((slope) => getLogLikelihood(ratePerSec, slope)));
  const maximum = Math.max(...logLikelihoods.flat());
  const weights = logLikelihoods.map((row) => sumValues(row.map((value) => Math.exp(value - maximum))));
  return weights.map((_, index) => sumValues(weights.slice(index)) / sumValues(weights));
}

/** `topPerSec` is a rate that the server cannot exceed, such as its saturation throughput. */
export function estimateRangeFromTrials(trials: RateTrial[], objectives: Objective[], topPerSec: number | undefined): CapacityRange {
  const trialRates = trials.map(({ ratePerSec }) => ratePerSec).filter((ratePerSec) => ratePerSec > 0);
  const maxPerSec = topPerSec ?? 2 * Math.max(...trialRates);
  // An objective can hold up to saturation, so the grid extends past it.
  const [fromPerSec, toPerSec] = [Math.min(maxPerSec, ...trialRates) / 4, 1.3 * maxPerSec];
  const rates = createRange(RATE_GRID_SIZE).map((index) => fromPerSec * (toPerSec / fromPerSec) ** (index / (RATE_GRID_SIZE - 1)));
  const curves = objectives.flatMap((objective) => {
    const probabilities = computePassProbabilities(trials, objective, rates);
    return probabilities ? { objective, probabilities } : [];
  });
  // The objectives tend to fail together, so the least likely one decides.
  const findIndex = (minProbability: number): number =>
    Math.max(
      0,
      rates.findLastIndex((_, index) => curves.every(({ probabilities }) => (probabilities[index] as number) >= minProbability)),
    );
  const getRatePerSec = (minProbability: number, capPerSec = maxPerSec): number =>
    Math.min(capPerSec, rates[findIndex(minProbability)] as number);
  const likely = getRatePerSec(0.5);
  const binding = curves.find(({ probabilities }) => (probabilities[findIndex(0.5) + 1] ?? 1) < 0.5);
  return {
    low: Math.min(getRatePerSec(1 - TAIL_PROBABILITY), maxPerSec / SATURATION_MARGIN),
    likely,
    high: getRatePerSec(TAIL_PROBABILITY, SATURATION_MARGIN * maxPerSec),
    limitedBy: likely < maxPerSec ? binding?.objective : undefined,
  };
}
