// Tests a model with open-loop trials, and measures more of whatever its range depends on most.

import { mapValues, sumValues } from '../../core/lists.ts';
import { COARSE_CALL_COUNT } from '../draws.ts';
import { getLoadsByPhaseName, getWarmupMs } from '../fit.ts';
import { findUnreachableObjective } from '../light-load.ts';
import type { ConfidenceBound, ReplicaModel } from '../model.ts';
import { WAIT_RATIO_PRIOR } from '../model.ts';
import type { Objective } from '../objectives.ts';
import { CapacityPredictor, SIMULATION_ERROR } from '../predict.ts';
import type { ModelSampler } from './saturation.ts';
import { MIN_PHASE_MS } from './saturation.ts';
import type { SearchState } from './state.ts';

/** Refinement ends when the lower bound of the capacity is within this share of the estimate. */
const PRECISION = 0.08;
/** The model is tested at this share of its capacity, within these utilizations. */
const TRIAL_RATE = { capacityShare: 0.97, minUtilization: 0.3, maxUtilization: 0.8 };
const MAX_ROUND_COUNT = 3;
const MIN_TRIAL_BUDGET_SHARE = 0.1;

/** Runs an open-loop trial near the model's capacity. */
export async function testModel(state: SearchState, model: ReplicaModel, getDurationMs: (perSec: number) => number): Promise<void> {
  const { objectives, fleet } = state.options;
  const predictor = new CapacityPredictor(model, objectives, COARSE_CALL_COUNT);
  const likelyPerSec = predictor.perReplicaPerSec(fleet.routing, fleet.replicas, 'likely');
  // A trial near saturation is too erratic to test anything. One at a very low rate has no queue, unless one tool blocks the others.
  const minPerSec = (model.isShared || model.otherResources?.length ? 0.1 : 1) * TRIAL_RATE.minUtilization * model.maxPerSec;
  const perReplicaPerSec = Math.max(
    minPerSec,
    Math.min(TRIAL_RATE.maxUtilization * model.maxPerSec, TRIAL_RATE.capacityShare * likelyPerSec),
  );
  const ratePerSec = Math.min(state.ceilingPerSec, perReplicaPerSec * fleet.replicas);
  const warmupMs = getWarmupMs(
    state.phases.map(({ load }) => load),
    model,
  );
  const durationMs = Math.round(Math.min(getDurationMs(ratePerSec), state.remainingMs - warmupMs));
  if (durationMs >= MIN_PHASE_MS / 2) await state.runOpenLoop('trial', ratePerSec, durationMs, warmupMs);
}

/** The share by which the lower bound of capacity lies below the estimate, in total and by source of error. */
function decomposeErrors(model: ReplicaModel, objectives: Objective[]): Record<'total' | 'times' | 'rate' | 'waits', number> {
  const predictPerSec = (changes: Partial<ReplicaModel>, bound: ConfidenceBound): number =>
    new CapacityPredictor({ ...model, ...changes }, objectives, COARSE_CALL_COUNT).perReplicaPerSec('sticky', 1, bound);
  const likelyPerSec = predictPerSec({}, 'likely');
  if (likelyPerSec === 0) return { total: 1, times: 1, rate: 0, waits: 0 };
  const getShortfall = (changes: Partial<ReplicaModel>): number => 1 - predictPerSec(changes, 'cautious') / likelyPerSec || 0;
  const exactWaits = { ...model.waitLog, error: 0 };
  const total = getShortfall({});
  const withoutWaits = getShortfall({ waitLog: exactWaits });
  const times = getShortfall({ waitLog: exactWaits, maxPerSecError: 0 });
  return {
    total,
    times: Math.max(0, times - SIMULATION_ERROR),
    rate: Math.max(0, withoutWaits - times),
    waits: Math.max(0, total - withoutWaits),
  };
}

/** Measures until the range is narrow or the time is over. Resolves to false if the model cannot reproduce the trials. */
export async function refineModel(state: SearchState, sampler: ModelSampler): Promise<boolean> {
  const { objectives } = state.options;
  let pendingTrialMs = 0;
  for (let round = 0; ; round++) {
    const { model, check, serviceTimes, isCalibrated = check?.isMatch } = state.fitProfile();
    if (!model || !isCalibrated) return false;
    if (findUnreachableObjective(objectives, serviceTimes) || state.remainingMs < 3 * MIN_PHASE_MS || round === MAX_ROUND_COUNT)
      return true;
    const errors = decomposeErrors(model, objectives);
    if (errors.total <= PRECISION && check?.isMatch) return true;
    // An error falls with the square root of the time. The factor of 1.5 allows for the part that does not fall.
    const spentMs = sumValues(getLoadsByPhaseName(state.phases, 'saturation', 'own times', 'trial').map(({ durationMs }) => durationMs));
    const neededMs = Math.max(3 * MIN_PHASE_MS, 1.5 * spentMs * ((errors.total / PRECISION) ** 2 - 1));
    // An early model can be wrong about what is needed, so it may not spend all the remaining time.
    const roundMs = Math.min(neededMs, Math.max(3 * MIN_PHASE_MS, state.remainingMs / (MAX_ROUND_COUNT - round)));
    if (!check?.isMatch) {
      await testModel(state, model, () =>
        state.remainingMs < 2.5 * MIN_TRIAL_BUDGET_SHARE * state.history.budgetMs ? state.remainingMs : state.remainingMs / 2,
      );
      continue;
    }
    // In a large fleet an error in the saturation throughput passes whole into the result, so it always gets a share.
    // More trials tell little about queueing delay if the first one did.
    const areTrialsInformative =
      model.isShared || Math.abs(model.waitLog.value) > 0.15 || 1 - (model.waitLog.error / WAIT_RATIO_PRIOR.error) ** 2 > 0.3;
    const weights = {
      times: errors.times,
      rate: Math.max(errors.rate + 0.01, errors.times / 2),
      waits: areTrialsInformative ? errors.waits : 0,
    };
    const durationsMs = mapValues(weights, (weight) => (roundMs * weight) / sumValues(Object.values(weights))) as typeof weights;
    if (durationsMs.rate > MIN_PHASE_MS) await sampler.saturate(durationsMs.rate, model);
    if (durationsMs.times > MIN_PHASE_MS) await sampler.sampleServiceTimes(() => durationsMs.times, model);
    // A short trial often fails by chance, and no later trial may exceed its rate.
    pendingTrialMs += durationsMs.waits;
    if (pendingTrialMs < MIN_TRIAL_BUDGET_SHARE * state.history.budgetMs) continue;
    await testModel(state, model, () => pendingTrialMs);
    pendingTrialMs = 0;
  }
}
