// The rate that a search advises, and the trial that confirms it.

import type { Phase } from '../core/records.ts';
import { isUsablePhase } from '../metrics/calls.ts';
import type { ReplicaModel } from './model.ts';
import { isSerialModel } from './model.ts';
import type { Objective } from './objectives.ts';
import { getMinSampleCount } from './objectives.ts';
import type { RateTrial } from './trials.ts';
import { createRateTrial, evaluateObjective, evaluateTrial, isPassingVerdict } from './trials.ts';

/**
 * The advised rate is the lower bound of the capacity, kept within these shares of its estimate. A limit of one call at a time is
 * usually a CPU, whose speed varies more from run to run than a pool's.
 */
export const ADVISED_SHARES = { pool: { min: 0.9, max: 0.92 }, serial: { min: 0.88, max: 0.9 }, trials: { min: 0.84, max: 0.9 } };
/** With no latency objective, a confirmation needs this many calls. */
export const MIN_CONFIRMATION_CALL_COUNT = 20;

export interface Confirmation {
  perSec: number;
  trial: RateTrial;
  /** Whether it ran on a new process. */
  wasRestarted: boolean;
}

export function computeRecommendedRate(
  { perSec, range: [lowPerSec], from }: { perSec: number; range: [number, number]; from: 'model' | 'trials' },
  model?: ReplicaModel,
): number {
  const { min, max } = ADVISED_SHARES[from === 'trials' ? from : model && !isSerialModel(model) ? 'pool' : 'serial'];
  return Math.min(max * perSec, Math.max(min * perSec, lowPerSec));
}

/** Returns the latency objectives for which `trial` has too few calls. */
export const findUndersampledObjectives = (trial: RateTrial, objectives: Objective[]): Objective[] =>
  objectives.filter((objective) => evaluateObjective(trial, objective).calls < getMinSampleCount(objective));

/** Returns the last passing confirmation. It needs enough calls for at least one latency objective. */
export function findConfirmation(phases: Phase[], objectives: Objective[]): Confirmation | undefined {
  const latencyObjectiveCount = objectives.filter(({ limitMs }) => limitMs !== undefined).length;
  const confirmations = phases.flatMap((phase, index): Confirmation[] => {
    if (phase.name !== 'confirmation' || !isUsablePhase(phase)) return [];
    const trial = createRateTrial(phase.load);
    const isSuperseded = phases
      .slice(index + 1)
      .some((later) => isUsablePhase(later) && (later.values.callsPerSec as number) < (phase.values.callsPerSec as number));
    const hasEnoughCalls = latencyObjectiveCount === 0 || findUndersampledObjectives(trial, objectives).length < latencyObjectiveCount;
    if (isSuperseded || !hasEnoughCalls || !isPassingVerdict(evaluateTrial(trial, objectives).verdict)) return [];
    return [
      { perSec: phase.values.callsPerSec as number, trial, wasRestarted: phases.slice(0, index).some(({ values }) => values.isRestarted) },
    ];
  });
  return confirmations.at(-1);
}
