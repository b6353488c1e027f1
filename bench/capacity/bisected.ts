// Converts the results of a load bisection into one capacity sample per round.
import type { ArmRecord, Tags } from '../core/records.ts';
import { isUsablePhase } from '../metrics/calls.ts';
import { createUnknownEstimate } from '../metrics/measured.ts';
import type { Samples } from '../metrics/samples.ts';
import { estimateMidpointPerSec } from './estimate.ts';
import type { Objective } from './objectives.ts';
import { createRateTrial } from './trials.ts';

/** The phases called `name` are the trials. Each stores the saturation throughput in `values.fullPerSec`. */
export function getBisectionSamples<Name extends string>(
  arm: ArmRecord<Tags, Name>,
  name: NoInfer<Name>,
  objectives: Objective[],
): Samples {
  const entries = arm.trials.flatMap(({ round, phases }) => {
    const trialPhases = phases.filter((phase) => phase.name === name && isUsablePhase(phase));
    const fleetTrials = {
      trials: trialPhases.map(({ load }) => createRateTrial(load)),
      saturatedPerSec: trialPhases[0]?.values.fullPerSec,
    };
    const perSec = trialPhases.length > 1 && estimateMidpointPerSec(fleetTrials, objectives);
    return perSec ? [[round, perSec] as const] : [];
  });
  return entries.length > 0 ? new Map(entries) : createUnknownEstimate('not-run');
}
