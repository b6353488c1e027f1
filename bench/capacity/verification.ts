// Judges the fleets that `plan --verify` ran.

import { formatDuration, formatNumber, formatPercent } from '../core/format.ts';
import { describeProblem } from '../core/problem.ts';
import type { ArmRecord, Objectives, Phase } from '../core/records.ts';
import { failedShare, getPhasesIncludingExcluded, getQuantileWithFailuresMs, goodputPerSec, isUsablePhase } from '../metrics/calls.ts';
import type { Objective } from './objectives.ts';
import { formatObjectiveMetric, getMinSampleCount, parseObjectives } from './objectives.ts';
import type { FleetSizing, Plan } from './planner.ts';
import { createRateTrial, evaluateObjective, evaluateTrial, isPassingVerdict } from './trials.ts';

export interface PlanVerification {
  predictedCapacityPerSec: number;
  goodputPerSec: number;
  p99Ms: number;
  failedShare: number;
  met: boolean;
  /** A miss that is within the noise of one trial is `inconclusive`. */
  verdict: 'held' | 'missed' | 'inconclusive';
  text: string;
  problems: string[];
}

function evaluatePlan({ load, problems }: Phase, plan: FleetSizing, objectives: Objective[]): PlanVerification {
  const trial = createRateTrial(load);
  const { verdict: trialVerdict } = evaluateTrial(trial, objectives);
  const met = isPassingVerdict(trialVerdict);
  const outcomes = objectives.map((objective) => evaluateObjective(trial, objective));
  const undersampled = outcomes.find(({ calls, objective }) => calls < getMinSampleCount(objective));
  const caveats = [
    ...problems.map(describeProblem),
    ...(trialVerdict === 'failed narrowly' ? ['it missed by no more than the noise of one trial. Raise --duration.'] : []),
    ...(met && undersampled
      ? [`${formatNumber(undersampled.calls)} calls cannot show ${undersampled.objective.text}. Raise --duration.`]
      : []),
  ];
  const figures = outcomes.map(({ objective, quantileMs, misses, calls }) => {
    if (objective.limitMs === undefined) return `${formatPercent(misses / calls)} failed`;
    return `${formatObjectiveMetric(objective)} ${Number.isFinite(quantileMs) ? `was ${formatDuration(quantileMs)}` : 'reached failed calls'}`;
  });
  const verdict = caveats.length > 0 ? 'inconclusive' : met ? 'held' : 'missed';
  return {
    predictedCapacityPerSec: plan.capacityPerSec,
    goodputPerSec: goodputPerSec(load),
    p99Ms: getQuantileWithFailuresMs(load, 0.99),
    failedShare: failedShare(load),
    met,
    verdict,
    text: `${plan.serving} replicas served ${formatNumber(goodputPerSec(load))} calls/s; ${figures.join(', ')}.${caveats.length > 0 ? ` Inconclusive: ${caveats.join(' ')}` : ''}`,
    problems: problems.map(describeProblem),
  };
}

/** By the name of each plan that was run. */
export function evaluatePlans(plans: (Plan & FleetSizing)[], arms: ArmRecord[], objective: Objectives): Map<string, PlanVerification> {
  const results = plans.flatMap((plan) => {
    const phases = getPhasesIncludingExcluded(arms.find(({ name }) => name === plan.name));
    const phase = phases.find(isUsablePhase) ?? phases[0];
    return phase ? [[plan.name, evaluatePlan(phase, plan, parseObjectives(objective))] as const] : [];
  });
  return new Map(results);
}
