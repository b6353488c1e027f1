// A few short trials between two rates. It is for scenarios that repeat it on fresh processes, which give the interval.

import type { Phase } from '../../core/records.ts';
import { isUsablePhase } from '../../metrics/calls.ts';
import type { Objective } from '../objectives.ts';
import { createRateTrial, evaluateTrial, isPassingVerdict } from '../trials.ts';

/** All but `steps` are shares of the full rate. */
export interface Bisection {
  from: number;
  first: number;
  to: number;
  steps: number;
}

export async function bisectRate(
  { from, first, to, steps }: Bisection,
  objectives: Objective[],
  tryShare: (share: number, step: number) => Promise<Phase>,
): Promise<void> {
  let [passedShare, failedShare] = [from, to];
  for (let step = 0, share = first; step < steps; step++, share = (passedShare + failedShare) / 2) {
    const phase = await tryShare(share, step);
    if (!isUsablePhase(phase)) return;
    if (isPassingVerdict(evaluateTrial(createRateTrial(phase.load), objectives).verdict)) passedShare = share;
    else failedShare = share;
  }
}
