// The capacity search of a fleet, which `scaling` runs on each size.

import { findUnreachableObjective } from '../light-load.ts';
import { bracketCapacity } from './bracket.ts';
import type { SearchDriver, SearchOptions } from './driver.ts';
import { getCallsPerArrival } from './mix.ts';
import { findKnee, INITIAL_PER_SEC } from './ramp.ts';
import { refineModel, testModel } from './refinement.ts';
import type { ModelSampler } from './saturation.ts';
import { createMixSampler, getPhaseDurationMs, saturateFleet } from './saturation.ts';
import { measureSerialCalls } from './serial.ts';
import { SearchState } from './state.ts';

const SIZES = {
  saturation: { callCount: 800, budgetShare: 0.12 },
  serviceTimes: { callCount: 600, budgetShare: 0.1 },
  trial: { callCount: 1000, budgetShare: 0.13 },
  estimate: { callCount: 300, budgetShare: 0.3 },
};

/** Resolves to whether the model gives the capacity, so that no more open-loop trials are needed. */
async function modelReplica(state: SearchState, sampler: ModelSampler): Promise<boolean> {
  const { model: initialModel } = state.fitProfile();
  if (!initialModel) return false;
  await sampler.sampleServiceTimes((perSec) => getPhaseDurationMs(state, SIZES.serviceTimes, perSec), initialModel);
  const { model = initialModel, serviceTimes } = state.fitProfile();
  if (findUnreachableObjective(state.options.objectives, serviceTimes)) return true;
  await testModel(state, model, (perSec) => getPhaseDurationMs(state, SIZES.trial, perSec));
  if (state.options.fleet.replicas > 1) return false;
  // Chance can make a percentile miss. It cannot make calls fail.
  const { check } = state.fitProfile();
  if (check?.isMatch === false && check.observedMs !== null)
    await testModel(state, model, (perSec) => 2 * getPhaseDurationMs(state, SIZES.trial, perSec));
  return refineModel(state, sampler);
}

/** Resolves to the arrivals per second of a saturated fleet, or to the most that was reached. */
export async function findSaturationRate(driver: SearchDriver, options: SearchOptions): Promise<number> {
  const state = new SearchState(driver, options);
  const { fastWorkload, serialLoads } = await measureSerialCalls(state);
  const knee = await findKnee(state, fastWorkload, serialLoads);
  if (knee.kind === 'saturated') await saturateFleet(state, knee, fastWorkload, getPhaseDurationMs(state, SIZES.estimate, knee.perSec));
  return (state.fleet.saturatedPerSec ?? knee.perSec) / getCallsPerArrival(options.workload);
}

export const hasUnreachableObjective = (state: SearchState): boolean =>
  findUnreachableObjective(state.options.objectives, state.fitProfile().serviceTimes) !== undefined;

/** With `fitsModel`, the phases also predict the capacity of other fleets of such replicas. */
export async function searchFleetCapacity(driver: SearchDriver, options: SearchOptions, fitsModel: boolean): Promise<void> {
  const state = new SearchState(driver, options);
  const { fastWorkload, serialLoads } = await measureSerialCalls(state);
  if (hasUnreachableObjective(state)) return;
  const knee = await findKnee(state, fastWorkload, serialLoads);
  if (hasUnreachableObjective(state)) return;
  const isSaturated =
    knee.kind === 'saturated' && (await saturateFleet(state, knee, fastWorkload, getPhaseDurationMs(state, SIZES.saturation, knee.perSec)));
  // Replicas that share the host's last cores have no limit of their own, so more trials would say nothing about them.
  if (options.fleet.replicas > 1 && !isSaturated && state.fleet.isGeneratorOrHostLimited) return;
  if (isSaturated && fitsModel && (await modelReplica(state, createMixSampler(state, knee, fastWorkload)))) return;
  const reachedPerSec = state.fleet.saturatedPerSec ?? Math.max(knee.perSec, INITIAL_PER_SEC / 2);
  const isAtMaxRate = knee.kind === 'unsaturated' && !knee.wasRejected && !state.fleet.isGeneratorOrHostLimited;
  await bracketCapacity(state, state.fitProfile().model, (isAtMaxRate ? 1 : isSaturated ? 0.7 : 0.5) * reachedPerSec);
}
