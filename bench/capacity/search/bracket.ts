// Bisects a fleet's capacity with open-loop trials.

import { isUsablePhase } from '../../metrics/calls.ts';
import { getFleetBracket } from '../estimate.ts';
import { getWarmupMs } from '../fit.ts';
import type { ReplicaModel } from '../model.ts';
import { evaluateTrial } from '../trials.ts';
import { getMinCallCounts } from './mix.ts';
import type { SearchState } from './state.ts';

/** Gaps narrower than this share of the rate are not worth a trial. */
const PRECISION = 0.04;
const GROWTH_FACTOR = 1.5;
const TRIALS_PER_BUDGET = 6;
const MIN_TRIAL_MS = 1000;
/** Misses come in bursts, so a trial takes this many times the calls that independent ones would need. */
const BURST_MARGIN = 4;

/** The middle of the wider of two gaps: below the undecided trials, and above them. Undefined when both are narrow. */
function chooseNextRate({ fleet, options: { objectives } }: SearchState, maxPerSec: number): number | undefined {
  const { passedPerSec, failedPerSec } = getFleetBracket(fleet, objectives);
  const highPerSec = Math.min(failedPerSec, fleet.saturatedPerSec ?? Number.POSITIVE_INFINITY);
  const undecidedRates = fleet.trials
    .filter(
      (trial) =>
        trial.ratePerSec > passedPerSec && trial.ratePerSec < highPerSec && evaluateTrial(trial, objectives).verdict.endsWith('narrowly'),
    )
    .map(({ ratePerSec }) => ratePerSec);
  const [lowestUndecided, highestUndecided] = [Math.min(highPerSec, ...undecidedRates), Math.max(passedPerSec, ...undecidedRates)];
  if (passedPerSec === 0) return 0.75 * lowestUndecided;
  if (!Number.isFinite(highPerSec))
    return highestUndecided < (1 - 2 * PRECISION) * maxPerSec ? GROWTH_FACTOR * highestUndecided : undefined;
  const [lowerGap, upperGap] = [lowestUndecided - passedPerSec, highPerSec - highestUndecided];
  if (Math.max(lowerGap, upperGap) < PRECISION * highPerSec) return undefined;
  return lowerGap >= upperGap ? passedPerSec + lowerGap / 2 : highestUndecided + upperGap / 2;
}

export async function bracketCapacity(state: SearchState, model: ReplicaModel | undefined, firstPerSec: number): Promise<void> {
  const { trialMs, workload, objectives } = state.options;
  const defaultMs = state.remainingMs / TRIALS_PER_BUDGET;
  const warmupMs = getWarmupMs(
    state.phases.map(({ load }) => load),
    model,
  );
  let { maxPerSec = Number.POSITIVE_INFINITY } = state.options;
  let nextPerSec: number | undefined = firstPerSec;
  for (let trialIndex = 0; nextPerSec && trialIndex < 3 * TRIALS_PER_BUDGET; trialIndex++) {
    const ratePerSec = Math.min(nextPerSec, maxPerSec);
    const neededMs = (1000 * BURST_MARGIN * Math.max(0, ...getMinCallCounts(workload, objectives))) / ratePerSec;
    // Far from any limit a trial need only show that it passes. Near one, it needs all the time that it can have.
    const isNearLimit = Number.isFinite(state.fleet.saturatedPerSec ?? getFleetBracket(state.fleet, objectives).likelyFailedPerSec);
    const targetMs = trialMs ?? Math.max(neededMs, isNearLimit ? defaultMs : Math.min(defaultMs, 3 * MIN_TRIAL_MS));
    const durationMs = Math.round(Math.min(Math.max(targetMs, trialMs ?? MIN_TRIAL_MS), state.remainingMs - warmupMs));
    if (durationMs < Math.min(targetMs / 2, MIN_TRIAL_MS)) return;
    const phase = await state.runOpenLoop('trial', ratePerSec, durationMs, warmupMs);
    if (!isUsablePhase(phase)) maxPerSec = ratePerSec / GROWTH_FACTOR;
    nextPerSec = chooseNextRate(state, maxPerSec);
  }
}
