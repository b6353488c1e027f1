// The capacity search of one server, which `capacity` and `compare` run.

import { findConstantCaching, findDataCaching } from '../diagnoses.ts';
import { COARSE_CALL_COUNT } from '../draws.ts';
import { CapacityPredictor } from '../predict.ts';
import { SERVER_SEARCH_VERSION } from '../profile.ts';
import { getFirstCallValues, probeConstantArguments, probeDataCaching } from './cache-probe.ts';
import type { SearchDriver, SearchOptions } from './driver.ts';
import { requireNoDrift, requireRecovery, SearchEnded } from './health.ts';
import type { LimitResult } from './isolation.ts';
import { canIsolateTools, isolateTools, measureControlRequests, measureInterference } from './isolation.ts';
import { findKnee, INITIAL_PER_SEC } from './ramp.ts';
import { measureRateLimit, wasRateLimited } from './rate-limit.ts';
import { refineModel, testModel } from './refinement.ts';
import { createMixSampler, getPhaseDurationMs, sampleSlowSlotHolders, saturateFleet, scaleByVariation } from './saturation.ts';
import { hasUnreachableObjective } from './search.ts';
import type { SerialResult } from './serial.ts';
import { measureSerialCalls } from './serial.ts';
import { SearchState } from './state.ts';
import { confirmCapacity, createWarmupLoad, exploreRates, warmUpServer } from './trial-stages.ts';

const SIZES = {
  saturation: { callCount: 500, budgetShare: 0.05 },
  serviceTimes: { callCount: 500, budgetShare: 0.05 },
  trial: { callCount: 800, budgetShare: 0.09 },
};
/** Shares of the budget. A plain pool, whose model matches at once, needs less time for every stage. */
const CONFIRMATION_RESERVE = { usual: 0.42, plainPool: 0.72 };
const PLAIN_POOL = { maxError: 0.25, confirmationShare: 0.12 };

async function findLimit(state: SearchState, serial: SerialResult): Promise<LimitResult> {
  const { fastWorkload, serialLoads } = serial;
  if (canIsolateTools(state)) return isolateTools(state, serial);
  const knee = await findKnee(state, fastWorkload, serialLoads);
  if (knee.kind !== 'saturated' || hasUnreachableObjective(state)) return { knee };
  if (!(await saturateFleet(state, knee, fastWorkload, getPhaseDurationMs(state, SIZES.saturation, knee.perSec)))) return { knee };
  const sampler = createMixSampler(state, knee, fastWorkload);
  const { model } = state.fitProfile();
  if (model)
    await sampler.sampleServiceTimes((perSec) => getPhaseDurationMs(state, scaleByVariation(SIZES.serviceTimes, state), perSec), model);
  await measureInterference(state, knee, fastWorkload);
  return { knee, sampler };
}

function isPlainPool(state: SearchState): boolean {
  const { model, check } = state.fitProfile();
  if (!model || !check?.isMatch || model.tools.length > 1 || model.pause) return false;
  const predictor = new CapacityPredictor(model, state.options.objectives, COARSE_CALL_COUNT);
  return (
    predictor.perReplicaPerSec('sticky', 1, 'cautious') > (1 - PLAIN_POOL.maxError) * predictor.perReplicaPerSec('sticky', 1, 'likely')
  );
}

/** The share of the highest closed-loop throughput at which open-loop trials start. */
function getInitialRateShare({ knee }: LimitResult, { fleet }: SearchState): number {
  if (knee.kind === 'saturated' || fleet.isGeneratorOrHostLimited) return 0.6;
  return knee.wasRejected ? 0.5 : 1;
}

async function runStages(state: SearchState, confirms: boolean): Promise<void> {
  const { driver, options, history } = state;
  const checksCaching = !options.workload.repeatsIntended;
  history.afterPhase = async (phase) => {
    if (driver.hasDataWrapped?.() && findDataCaching(state.phases).length > 0) throw new SearchEnded();
    await requireRecovery(state, phase);
    // A quota may last until the open-loop trials.
    const isLimitUnmeasured = wasRateLimited(state) && !state.phases.some(({ name }) => name === 'rate limit');
    if (!phase.load.concurrency && isLimitUnmeasured) await measureRateLimit(state, createWarmupLoad(options).workload);
  };
  if (checksCaching) await probeDataCaching(state);
  if (driver.restart) await warmUpServer(state);
  const serial = await measureSerialCalls(state, {
    searchVersion: SERVER_SEARCH_VERSION,
    ...(checksCaching && getFirstCallValues(options)),
  });
  if (hasUnreachableObjective(state)) return;
  await measureControlRequests(state);
  await probeConstantArguments(state);
  if (findConstantCaching(state.phases).length > 0) return;

  history.reservedMs = confirms ? CONFIRMATION_RESERVE.usual * history.budgetMs : 0;
  const limit: LimitResult = wasRateLimited(state)
    ? { knee: { kind: 'unsaturated', perSec: 0, wasRejected: true } }
    : await findLimit(state, serial);
  const isRateLimited = wasRateLimited(state);
  if (isRateLimited) await measureRateLimit(state, serial.fastWorkload);
  else await requireNoDrift(state, serial.fastWorkload);
  if (hasUnreachableObjective(state)) return;

  const { model } = state.fitProfile();
  const hasSlowSlotHolders = model && (await sampleSlowSlotHolders(state, model, serial.fastWorkload));
  if (model && !hasSlowSlotHolders) await testModel(state, model, (perSec) => getPhaseDurationMs(state, SIZES.trial, perSec));
  const isPlain = confirms && isPlainPool(state);
  if (isPlain) history.reservedMs = CONFIRMATION_RESERVE.plainPool * history.budgetMs;
  const initialPerSec = getInitialRateShare(limit, state) * Math.max(limit.knee.perSec, INITIAL_PER_SEC / 2);
  const isModelled = model && limit.sampler && (await refineModel(state, limit.sampler));
  if (!isModelled) await exploreRates(state, initialPerSec);
  if (!isRateLimited) await requireNoDrift(state, serial.fastWorkload);

  history.reservedMs = 0;
  if (confirms)
    await confirmCapacity(state, initialPerSec, isPlain ? PLAIN_POOL.confirmationShare * history.budgetMs : Number.POSITIVE_INFINITY);
}

/** With `confirms`, the search ends with a trial at the rate that it advises. */
export async function searchServerCapacity(driver: SearchDriver, options: SearchOptions, confirms: boolean): Promise<void> {
  try {
    await runStages(new SearchState(driver, options), confirms);
  } catch (error) {
    if (!(error instanceof SearchEnded)) throw error;
  }
}
