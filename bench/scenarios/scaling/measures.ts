import { predictFleetCapacity } from '../../capacity/curve.ts';
import { estimateCapacity, estimateMidpointPerSec } from '../../capacity/estimate.ts';
import { type Objective, parseObjectives } from '../../capacity/objectives.ts';
import { formatLayoutName, getPlanBasis } from '../../capacity/planner.ts';
import {
  buildPlanningData,
  type ClientMix,
  createPredictor,
  fitReplicaProfile,
  getProfileName,
  type MeasuredFleet,
  summarizeArmFleet,
} from '../../capacity/profile.ts';
import { HIGH_VARIANCE_TOLERANCE_FACTOR, toSampleMap } from '../../compare/metrics.ts';
import type { ArmRecord, Phase, RunInfo } from '../../core/records.ts';
import type { ComparisonMetric } from '../../judging/changes.ts';
import { armsWith, armWith, getImbalanceRatio, rowsOf } from '../../metrics/calls.ts';
import { createPointEstimate, createUnknownEstimate, isKnown, type Measured } from '../../metrics/measured.ts';
import { estimateSampleMean, meanOver, pairedChange, type Samples } from '../../metrics/samples.ts';
import type { ScalingFactors, ScalingPhaseName } from './arms.ts';

type RecordedArm = ArmRecord<ScalingFactors, ScalingPhaseName>;

/** One sample from each trial's search. */
function collectSearchSamples(arm: RecordedArm | undefined, read: (fleet: MeasuredFleet, phases: Phase[]) => number | undefined): Samples {
  if (!arm || arm.trials.length === 0) return createUnknownEstimate('not-run');
  const entries = arm.trials.flatMap(({ round, phases }) => {
    const value = read(summarizeArmFleet(arm, phases), phases);
    return value ? [[round, value] as const] : [];
  });
  return entries.length > 0 ? new Map(entries) : createUnknownEstimate('marked');
}

const collectCapacitySamples = (arm: RecordedArm | undefined, objectives: Objective[]): Samples =>
  collectSearchSamples(arm, (fleet, phases) => {
    if (fleet.replicas > 1) return estimateMidpointPerSec(fleet, objectives);
    const fitted = fitReplicaProfile(phases, fleet, objectives);
    const capacity = estimateCapacity(fitted, fleet, objectives);
    return capacity.bound === 'measured' ? capacity.perSec : undefined;
  });

/** The value of `read` for the largest fleet where it is known. */
function getLargestFleetValue(arms: RecordedArm[], read: (arm: RecordedArm) => Measured): Measured {
  const values = arms.filter(({ replicas }) => replicas > 1).map(read);
  return (
    values.findLast(isKnown) ??
    values.at(-1) ??
    createUnknownEstimate(arms.some(({ trials }) => trials.length > 0) ? 'one-replica' : 'not-run')
  );
}

export function computeScalingMeasures(arms: RecordedArm[], run: RunInfo) {
  const objectives = parseObjectives(run.objective);
  const { subjects } = buildPlanningData(arms, run);
  const predictors = new Map(subjects.map((subject) => [subject, createPredictor(subject, objectives)]));

  function computeFleetRow(arm: RecordedArm) {
    const subject = subjects.find(({ name }) => name === getProfileName(arm)) as (typeof subjects)[number];
    const [fleet, predictor] = [summarizeArmFleet(arm), predictors.get(subject)];
    return {
      curve: formatLayoutName(subject, fleet),
      fleet,
      capacity: estimateCapacity(subject, fleet, objectives),
      predictedPerSec: predictor
        ? createPointEstimate(predictFleetCapacity(predictor, fleet, fleet.replicas, 'likely'))
        : createUnknownEstimate('not-run'),
      imbalance: meanOver(arm, 'trial', (load, { values }) => (values.isProbe ? undefined : getImbalanceRatio(load, arm.replicas))),
    };
  }

  /** The relative capacity gain of round-robin over sticky routing. */
  const computeRoundRobinGain = (clients: ClientMix): Measured =>
    getLargestFleetValue(armsWith(arms, { clients, protocol: 'stateless', routing: 'round-robin' }), (arm) => {
      const sticky = armWith(arms, { clients, routing: 'sticky', replicas: arm.replicas });
      return pairedChange(collectCapacitySamples(sticky, objectives), collectCapacitySamples(arm, objectives)).relative;
    });

  const computeHeadroom = (fleet: MeasuredFleet): number | undefined => {
    const perSec = estimateMidpointPerSec(fleet, objectives);
    return perSec && fleet.saturatedPerSec && Math.max(1e-9, 1 - perSec / fleet.saturatedPerSec);
  };

  return {
    objectives,
    subjects: subjects.map((subject) => ({ subject, basis: getPlanBasis(subject, objectives, predictors.get(subject)) })),
    rows: rowsOf(arms, computeFleetRow),
    gain: { even: computeRoundRobinGain('even'), skewed: computeRoundRobinGain('skewed') },
    stickySpare: getLargestFleetValue(armsWith(arms, { clients: 'even', routing: 'sticky' }), (arm) =>
      estimateSampleMean(collectSearchSamples(arm, computeHeadroom)),
    ),
  };
}

export type ScalingMeasures = ReturnType<typeof computeScalingMeasures>;

export const getScalingComparisonMetrics = (arm: RecordedArm, { objective }: RunInfo): ComparisonMetric[] => [
  {
    name: 'capacity',
    unit: 'calls/s',
    samples: toSampleMap(collectCapacitySamples(arm, parseObjectives(objective))),
    higherIsBetter: true,
    toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
  },
];
