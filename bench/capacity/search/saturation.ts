// The closed-loop phases that a model is fitted to.

import { sumValues } from '../../core/lists.ts';
import { mergeToolLatency } from '../../core/tool-metrics.ts';
import { isUsablePhase, mergeHistograms } from '../../metrics/calls.ts';
import type { Workload } from '../../workload/types.ts';
import { getStepName } from '../../workload/types.ts';
import { getLoadsByPhaseName, isSheddingLoad } from '../fit.ts';
import type { ReplicaModel } from '../model.ts';
import { hasHostContention } from '../profile.ts';
import { getWorkloadToolShares, removeThinkTime } from './mix.ts';
import type { SaturatedKnee } from './ramp.ts';
import type { SearchState } from './state.ts';

export const MIN_PHASE_MS = 1200;
/** Service times are sampled with this share of the slots busy. */
const SAMPLED_SLOT_SHARE = 0.85;
const MIN_SIZE_SHARE = 0.3;
const SLOW_SAMPLE_BUDGET_SHARE = 0.12;

/** The calls that a measurement needs, and the share of the budget that it may take. */
export interface PhaseSize {
  callCount: number;
  budgetShare: number;
}

export const getPhaseDurationMs = (state: SearchState, { callCount, budgetShare }: PhaseSize, perSec: number): number =>
  Math.round(
    Math.min(state.remainingMs, Math.max(MIN_PHASE_MS, Math.min(budgetShare * state.history.budgetMs, (1000 * callCount) / perSec))),
  );

/** Saturates the fleet with the whole mix. Resolves to whether the phase is valid. */
export async function saturateFleet(
  state: SearchState,
  knee: SaturatedKnee,
  fastWorkload: Workload,
  targetMs: number,
  model?: ReplicaModel,
): Promise<boolean> {
  const { workload, fleet } = state.options;
  const shares = getWorkloadToolShares(workload);
  const loads = state.phases.map(({ load }) => load);
  const slowTools = Object.keys(shares).filter((name) => !Object.hasOwn(getWorkloadToolShares(fastWorkload), name));
  // Clients that are in a slow call must not leave the queue empty.
  const slowCallCount = sumValues(
    slowTools.map((name) => (knee.perSec * (shares[name] as number) * mergeToolLatency(loads, name).getMeanMs()) / 1000 || 0),
  );
  // In a fleet, chance leaves some replicas with fewer clients than others.
  const clientCount = Math.ceil((fleet.replicas > 1 ? 2 : 1) * knee.concurrency + slowCallCount + 3 * Math.sqrt(slowCallCount));
  // Slow calls that hold slots take their service time to fill them. Before there is a model, any of them may.
  const mayHoldSlots = (name: string): boolean => model?.tools.find((tool) => tool.name === name)?.usesSlot ?? true;
  const fillTimesMs = slowTools.filter(mayHoldSlots).map((name) => mergeToolLatency(loads, name).getQuantileMs(0.5) || 0);
  const warmupMs = Math.round(Math.max(200, (2000 * knee.concurrency) / knee.perSec, ...fillTimesMs));
  // Calls of constant length complete in batches, so the phase must last a whole number of them.
  const batchMs = mergeToolLatency(getLoadsByPhaseName(state.phases, 'alone'), state.isolatedTool).getQuantileMs(0.5) || 1;
  const availableMs = Math.min(targetMs, state.remainingMs - warmupMs);
  const durationMs = Math.round(availableMs > 2 * batchMs ? Math.floor(availableMs / batchMs) * batchMs : availableMs);
  if (durationMs < MIN_PHASE_MS / 2) return false;
  const phase = await state.runClosedLoop('saturation', removeThinkTime(workload), {
    concurrency: Math.min(clientCount, knee.admits ?? clientCount),
    durationMs,
    warmupMs,
    values: knee.admits ? { admits: knee.admits } : {},
  });
  return isUsablePhase(phase) && !isSheddingLoad(phase.load) && !hasHostContention(state.phases, fleet.replicas);
}

/** Just below the knee no call queues, and the most calls complete per second. */
export async function sampleServiceTimes(
  state: SearchState,
  model: ReplicaModel,
  fastWorkload: Workload,
  getDurationMs: (perSec: number) => number,
): Promise<void> {
  const fastTools = getWorkloadToolShares(fastWorkload);
  const needsSlowTools = model.tools.some(({ name, usesSlot }) => usesSlot && !Object.hasOwn(fastTools, name));
  const concurrency = Math.max(1, Math.floor(SAMPLED_SLOT_SHARE * model.slots));
  const durationMs = Math.round(
    Math.min(state.remainingMs, getDurationMs((model.maxPerSec * Math.min(concurrency, model.slots)) / model.slots)),
  );
  if (durationMs > 0)
    await state.runClosedLoop('own times', needsSlowTools ? removeThinkTime(state.options.workload) : fastWorkload, {
      concurrency,
      durationMs,
    });
}

/** The two closed-loop measurements that narrow a model's errors. */
export interface ModelSampler {
  saturate(durationMs: number, model: ReplicaModel): Promise<unknown>;
  sampleServiceTimes(getDurationMs: (perSec: number) => number, model: ReplicaModel): Promise<unknown>;
}

export const createMixSampler = (state: SearchState, knee: SaturatedKnee, fastWorkload: Workload): ModelSampler => ({
  saturate: (durationMs, model) => saturateFleet(state, knee, fastWorkload, durationMs, model),
  sampleServiceTimes: (getDurationMs, model) => sampleServiceTimes(state, model, fastWorkload, getDurationMs),
});

/** Calls whose times vary little need fewer samples for the same precision. */
export function scaleByVariation(size: PhaseSize, state: SearchState): PhaseSize {
  const times = mergeHistograms(getLoadsByPhaseName(state.phases, 'ramp').filter(({ concurrency }) => concurrency === 1));
  const squaredVariation = times.getMeanMs(2) / times.getMeanMs() ** 2 - 1;
  // The first few calls of a long-tailed tool may all be fast, so a share of the size always remains.
  return { ...size, callCount: size.callCount * Math.min(1, MIN_SIZE_SHARE + 4 * squaredVariation || 1) };
}

/** A rare, slow tool that holds slots sets the capacity, and a trial has too few of its calls. Resolves to whether there is one. */
export async function sampleSlowSlotHolders(state: SearchState, model: ReplicaModel, fastWorkload: Workload): Promise<boolean> {
  const { workload } = state.options;
  const fastTools = getWorkloadToolShares(fastWorkload);
  const names = model.tools.flatMap(({ name, usesSlot }) => (usesSlot && !Object.hasOwn(fastTools, name) ? name : []));
  const mix = workload.mix.filter(({ steps }) => steps.every((step) => names.includes(getStepName(step))));
  const durationMs = Math.round(
    Math.min(SLOW_SAMPLE_BUDGET_SHARE * state.history.budgetMs, state.remainingMs + state.history.reservedMs / 10),
  );
  if (mix.length === 0 || durationMs < MIN_PHASE_MS) return false;
  const concurrency = Math.max(1, Math.floor(SAMPLED_SLOT_SHARE * model.slots));
  await state.runClosedLoop('slow tools', removeThinkTime(workload, mix), { concurrency, durationMs });
  return true;
}
