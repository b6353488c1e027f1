// The open-loop stages of a search on one server: trials that narrow the estimate, and the confirmation of the advised rate.

import type { Phase } from '../../core/records.ts';
import { isUsablePhase } from '../../metrics/calls.ts';
import { ADVISED_SHARES, computeRecommendedRate, findConfirmation, MIN_CONFIRMATION_CALL_COUNT } from '../confirmation.ts';
import { COARSE_CALL_COUNT } from '../draws.ts';
import type { Capacity } from '../estimate.ts';
import { estimateCapacity } from '../estimate.ts';
import { getWarmupMs } from '../fit.ts';
import type { SearchOptions } from './driver.ts';
import { findFastEntries, getMinCallCounts, removeThinkTime } from './mix.ts';
import { MIN_PHASE_MS } from './saturation.ts';
import type { SearchState } from './state.ts';

const EXPLORATION = { trialCount: 4, minMs: 2000, rateShare: 0.95, growthFactor: 1.5 };
/** A confirmation aims for `tailCallCount` calls above each objective's percentile. */
const CONFIRMATION = { tailCallCount: 120, minBudgetShare: 0.085, sampleMargin: 1.3, maxAttemptCount: 20 };
/** A confirmation also updates the estimate. If its rate then lies outside these shares of it, another rate is confirmed. */
const CONFIRMED_SHARES = { min: 0.82, max: 0.96 };
/** The remaining time is not split between two confirmations if each would get less than this. */
const MIN_SHARED_BUDGET_SHARE = 0.08;
const WARMUP = { callCount: 3000, durationMs: 1000, concurrency: 2 };

/** Leaves out the slow entries of the mix, which a short warm-up would wait for. */
export function createWarmupLoad({ workload, trialCallsMs = [] }: Pick<SearchOptions, 'workload' | 'trialCallsMs'>, replicaCount = 1) {
  return {
    workload: removeThinkTime(workload, findFastEntries(workload, trialCallsMs)),
    concurrency: WARMUP.concurrency * replicaCount,
    maxArrivals: WARMUP.callCount * replicaCount,
    durationMs: WARMUP.durationMs,
  };
}

export function warmUpServer(state: SearchState, values?: Record<string, number>): Promise<Phase> {
  const { workload, ...load } = createWarmupLoad(state.options);
  return state.runClosedLoop('warm-up', workload, { ...load, values });
}

/** Returns the current estimate. Without one, the rate to try is derived from `reachedPerSec`, the highest closed-loop throughput. */
function planNextTrial(state: SearchState, reachedPerSec: number): { capacity: Capacity; unboundedPerSec: number; warmupMs: number } {
  const { fleet, phases, options } = state;
  const profile = state.fitProfile();
  const capacity = estimateCapacity(profile, fleet, options.objectives, 2 * COARSE_CALL_COUNT);
  const invalidRates = phases.flatMap((phase) => (isUsablePhase(phase) ? [] : (phase.values.callsPerSec ?? [])));
  const trialRates = phases.flatMap(({ values }) => values.callsPerSec ?? []);
  const grownPerSec = EXPLORATION.growthFactor * Math.max(0, ...trialRates);
  const unboundedPerSec = Math.min(
    Math.max(reachedPerSec, grownPerSec),
    Math.min(...invalidRates) / EXPLORATION.growthFactor,
    state.ceilingPerSec,
  );
  return {
    capacity,
    unboundedPerSec,
    warmupMs: getWarmupMs(
      phases.map(({ load }) => load),
      profile.model,
    ),
  };
}

/** The shortest trial in which some latency objective gets enough calls to be confirmed. */
function getMinTrialMs({ options: { workload, objectives } }: SearchState, ratePerSec: number): number {
  const callCounts = getMinCallCounts(workload, objectives);
  return (1000 * CONFIRMATION.sampleMargin * (callCounts.length > 0 ? Math.min(...callCounts) : MIN_CONFIRMATION_CALL_COUNT)) / ratePerSec;
}

/** Runs trials just below the estimate, which comes from the earlier trials alone. */
export async function exploreRates(state: SearchState, reachedPerSec: number): Promise<void> {
  for (let trialIndex = 0; trialIndex < 3 * EXPLORATION.trialCount; trialIndex++) {
    const { capacity, unboundedPerSec, warmupMs } = planNextTrial(state, reachedPerSec);
    if (capacity.bound === 'unreachable') return;
    const isBounded = capacity.bound === 'measured';
    if (isBounded && state.fleet.trials.length > 0 && capacity.range[0] > ADVISED_SHARES.trials.max * capacity.perSec) return;
    // A failed rate is never exceeded again, so the first trials keep further below the estimate.
    const rateShare = EXPLORATION.rateShare ** Math.max(1, EXPLORATION.trialCount - 1 - state.fleet.trials.length);
    const ratePerSec = isBounded ? Math.min(state.ceilingPerSec, rateShare * capacity.perSec) : unboundedPerSec;
    const isAtCeiling = !isBounded && state.phases.some((phase) => isUsablePhase(phase) && (phase.values.callsPerSec ?? 0) >= ratePerSec);
    const minMs = Math.max(Math.min(EXPLORATION.minMs, state.history.budgetMs / 15), getMinTrialMs(state, ratePerSec));
    const shareMs = state.remainingMs / Math.max(1, EXPLORATION.trialCount - state.fleet.trials.length) - warmupMs;
    const durationMs = Math.round(isBounded ? Math.max(minMs, Math.min(shareMs, 20 * minMs)) : minMs);
    if (isAtCeiling || durationMs + warmupMs > state.remainingMs) return;
    await state.runOpenLoop('trial', ratePerSec, durationMs, warmupMs);
  }
}

/** Tries the advised rate on a fresh process, and steps down until a trial passes. No trial is longer than `maxMs`, if that is enough. */
export async function confirmCapacity(state: SearchState, reachedPerSec: number, maxMs: number): Promise<void> {
  const { driver, options, history } = state;
  let restartMs = 0;
  for (let attempt = 0; attempt < CONFIRMATION.maxAttemptCount; attempt++) {
    const { capacity, unboundedPerSec, warmupMs } = planNextTrial(state, reachedPerSec);
    if (capacity.bound === 'unreachable') return;
    const highestTriedPerSec = Math.max(
      0,
      ...state.phases.flatMap((phase) => (isUsablePhase(phase) ? (phase.values.callsPerSec ?? []) : [])),
    );
    const advisedPerSec =
      capacity.bound === 'measured'
        ? computeRecommendedRate(capacity, state.fitProfile().model)
        : Math.min(unboundedPerSec, highestTriedPerSec || unboundedPerSec);
    const ratePerSec = roundDown(Math.min(advisedPerSec, state.ceilingPerSec));
    const confirmedPerSec = findConfirmation(state.phases, options.objectives)?.perSec ?? 0;
    const estimatedPerSec = capacity.bound === 'measured' ? capacity.perSec : ratePerSec;
    const hasNoMargin = capacity.bound === 'measured' && confirmedPerSec > CONFIRMED_SHARES.max * estimatedPerSec;
    if (!hasNoMargin && confirmedPerSec >= Math.min(CONFIRMED_SHARES.min * estimatedPerSec, ratePerSec / 1.04)) return;
    const minMs = Math.max(getMinTrialMs(state, ratePerSec), MIN_PHASE_MS / 2);
    if (state.remainingMs - restartMs - warmupMs < minMs / CONFIRMATION.sampleMargin) return;
    if (driver.restart) {
      const startMs = driver.nowMs();
      await driver.restart();
      await warmUpServer(state, { isRestarted: 1 });
      restartMs = driver.nowMs() - startMs;
    }
    const availableMs = state.remainingMs - warmupMs;
    const callCount = (CONFIRMATION.tailCallCount / 3) * Math.max(0, ...getMinCallCounts(options.workload, options.objectives));
    const preferredMs = Math.min(maxMs, Math.max(CONFIRMATION.minBudgetShare * history.budgetMs, (1000 * callCount) / ratePerSec));
    // Time is kept for another attempt, unless that would make both too short.
    const overheadMs = restartMs + warmupMs + (options.deadlineMs - driver.nowMs() - state.remainingMs);
    const sharedMs = 0.55 * (availableMs - overheadMs);
    const durationMs = Math.min(
      availableMs,
      Math.max(
        minMs,
        Math.min(preferredMs, sharedMs < Math.max(minMs, MIN_SHARED_BUDGET_SHARE * history.budgetMs) ? availableMs : sharedMs),
      ),
    );
    if (durationMs < MIN_PHASE_MS / 2) return;
    await state.runOpenLoop('confirmation', ratePerSec, Math.round(durationMs), warmupMs);
  }
}

/** To three significant digits, so that the rate that is printed is the rate that ran. */
function roundDown(ratePerSec: number): number {
  const unit = 10 ** (Math.floor(Math.log10(ratePerSec)) - 2);
  return Number((Math.floor(ratePerSec / unit + 1e-9) * unit).toPrecision(3));
}
